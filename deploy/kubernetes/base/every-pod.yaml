- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
- op: add
  path: /spec/template/spec/securityContext
  value: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
- op: add
  path: /spec/template/spec/volumes
  value: [{name: scratch, emptyDir: {sizeLimit: 4Gi}}]
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value: [{name: scratch, mountPath: /tmp}]
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
- op: add
  path: /spec/template/spec/containers/0/envFrom
  value: [{secretRef: {name: warpmill}}]
