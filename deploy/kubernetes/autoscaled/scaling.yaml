apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: warpmill
spec:
  secretTargetRef:
    - {parameter: connection, name: warpmill, key: WARPMILL_DATABASE_URL}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: warpmill-cpu-worker
spec:
  scaleTargetRef: {name: warpmill-cpu-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  triggers:
    - type: postgresql
      authenticationRef: {name: warpmill}
      metadata:
        # A pod for every few minutes of work.
        targetQueryValue: "5000"
        query: >-
          SELECT COALESCE(SUM(remaining), 0)::bigint FROM progress JOIN jobs ON jobs.id = job_id
          WHERE target = 'cpu' AND fleet AND NOT cancelled
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: warpmill-gpu-worker
spec:
  scaleTargetRef: {name: warpmill-gpu-worker}
  minReplicaCount: 0
  maxReplicaCount: 8
  triggers:
    - type: postgresql
      authenticationRef: {name: warpmill}
      metadata:
        # A pod for every few minutes of work.
        targetQueryValue: "5000"
        query: >-
          SELECT COALESCE(SUM(remaining), 0)::bigint FROM progress JOIN jobs ON jobs.id = job_id
          WHERE target = 'cuda' AND fleet AND NOT cancelled
