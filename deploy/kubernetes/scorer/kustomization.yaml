# Rewards for trainers. Needs a Secret `warpmill-scorer` and a claim `warpmill-dataset`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [scorer.yaml]
images:
  - {name: warpmill, newName: registry.example.com/warpmill, newTag: 0.2.0}
