# Needs a Postgres and a Redis of your own, named in a Secret `warpmill`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, cpu-worker.yaml, gpu-worker.yaml, flower.yaml, metrics.yaml]
images:
  - {name: warpmill, newName: registry.example.com/warpmill, newTag: 0.2.0}
  - {name: warpmill-gpu, newName: registry.example.com/warpmill-gpu, newTag: 0.2.0}
patches:
  - path: every-pod.yaml
    target: {kind: Deployment|Job}
  - path: every-worker.yaml
    target: {kind: Deployment, name: warpmill-.*-worker}
