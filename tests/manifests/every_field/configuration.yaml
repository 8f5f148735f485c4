apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: shop}
spec:
  finalizers: [kubernetes, example.com/cleanup]
status:
  phase: Active
  conditions: [{type: NamespaceContentRemaining, status: "False", reason: ContentRemoved, message: done, lastTransitionTime: "2025-01-02T03:04:05Z"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
immutable: true
data: {app.ini: "colour=red"}
binaryData: {logo.png: iVBORw==}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
  annotations: {kubernetes.io/enforce-mountable-secrets: "true"}
automountServiceAccountToken: false
imagePullSecrets: [{name: registry}]
secrets: [{apiVersion: v1, kind: Secret, namespace: shop, name: token, uid: a1, resourceVersion: "7", fieldPath: data}]
---
apiVersion: v1
kind: Secret
metadata: {name: frozen}
type: Opaque
immutable: true
data: {first: b25l, second: dHdv}
stringData: {second: deux, third: trois}
---
apiVersion: v1
kind: Secret
metadata:
  name: token
  annotations: {kubernetes.io/service-account.name: shop}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: old-registry}
type: kubernetes.io/dockercfg
data: {.dockercfg: e30=}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
type: kubernetes.io/basic-auth
stringData: {username: shop}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
stringData: {ssh-privatekey: placeholder}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
stringData: {tls.crt: placeholder, tls.key: placeholder}
