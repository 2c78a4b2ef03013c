apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpmill-cpu-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: warpmill-cpu-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warpmill-cpu-worker}
    spec:
      containers:
        - name: cpu-worker
          image: warpmill
          args: [worker, --queue, cpu, --concurrency, "4", --log-json]
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 8Gi}
