# The base, with workers that KEDA scales on the ledger's backlog. Redis holds too few messages to scale on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, scaling.yaml]
