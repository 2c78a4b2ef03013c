# Long enough to finish a chunk.
- op: add
  path: /spec/template/spec/terminationGracePeriodSeconds
  value: 180
# Makes the pause container process 1, which reaps the compile process of a pool process that was killed.
- op: add
  path: /spec/template/spec/shareProcessNamespace
  value: true
- op: add
  path: /spec/template/spec/containers/0/startupProbe
  value:
    exec: {command: [sh, -c, "find /tmp/warpmill-worker-alive -mmin -2 | grep -q ."]}
    periodSeconds: 5
    failureThreshold: 36
# The file is touched whether or not the servers answer, so that their outage restarts no worker.
- op: add
  path: /spec/template/spec/containers/0/livenessProbe
  value:
    exec: {command: [sh, -c, "find /tmp/warpmill-worker-alive -mmin -2 | grep -q ."]}
    periodSeconds: 30
    timeoutSeconds: 5
