apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpmill-scorer
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: warpmill-scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: warpmill-scorer}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      # Makes the pause container process 1, which reaps the sandbox of a pool process that was killed.
      shareProcessNamespace: true
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 8Gi}}
        - {name: dataset, persistentVolumeClaim: {claimName: warpmill-dataset, readOnly: true}}
      containers:
        - name: scorer
          image: warpmill
          args: [serve, --dataset, /dataset, --host, 0.0.0.0, --port, "8642", --no-device, --jobs, "8", --log-json]
          env:
            - name: WARPMILL_SERVE_TOKEN
              valueFrom: {secretKeyRef: {name: warpmill-scorer, key: token}}
          # The fleet's servers, which only --submit needs.
          envFrom: [{secretRef: {name: warpmill, optional: true}}]
          ports: [{name: http, containerPort: 8642}]
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: dataset, mountPath: /dataset, readOnly: true}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          resources:
            requests: {cpu: "8", memory: 12Gi}
            limits: {memory: 24Gi}
          # It reads the dataset's index before it answers.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
---
apiVersion: v1
kind: Service
metadata:
  name: warpmill-scorer
spec:
  selector: {app.kubernetes.io/name: warpmill-scorer}
  ports: [{name: http, port: 8642, targetPort: http}]
