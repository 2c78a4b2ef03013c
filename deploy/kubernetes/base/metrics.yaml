apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpmill-metrics
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: warpmill-metrics}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warpmill-metrics}
    spec:
      containers:
        - name: metrics
          image: warpmill
          args: [metrics, --address, 0.0.0.0, --port, "9464", --log-json]
          ports: [{name: http, containerPort: 9464}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          readinessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 10
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 30
---
apiVersion: v1
kind: Service
metadata:
  name: warpmill-metrics
spec:
  selector: {app.kubernetes.io/name: warpmill-metrics}
  ports: [{name: http, port: 9464, targetPort: http}]
