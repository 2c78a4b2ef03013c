# Eight processes share the card, since compiling is CPU work.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpmill-gpu-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: warpmill-gpu-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warpmill-gpu-worker}
    spec:
      containers:
        - name: gpu-worker
          image: warpmill-gpu
          args: [worker, --queue, gpu, --concurrency, "8", --log-json]
          resources:
            requests: {cpu: "8", memory: 12Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
