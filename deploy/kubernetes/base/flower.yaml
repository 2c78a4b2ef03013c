apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpmill-flower
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: warpmill-flower}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warpmill-flower}
    spec:
      containers:
        - name: flower
          image: warpmill
          args: [flower, --address, 0.0.0.0, --port, "5555", --log-json]
          ports: [{name: http, containerPort: 5555}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 10
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 30
---
apiVersion: v1
kind: Service
metadata:
  name: warpmill-flower
spec:
  selector: {app.kubernetes.io/name: warpmill-flower}
  ports: [{name: http, port: 5555, targetPort: http}]
