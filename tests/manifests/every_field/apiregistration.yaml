apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.remote.example.test}
spec:
  group: remote.example.test
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 10
  insecureSkipTLSVerify: true
  service: {namespace: default, name: remote, port: 8443}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v2.remote.example.test}
spec:
  group: remote.example.test
  version: v2
  groupPriorityMinimum: 100
  versionPriority: 20
  caBundle: YnVuZGxl
  service: {namespace: default, name: remote}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.local.example.test}
spec: {group: local.example.test, version: v1, groupPriorityMinimum: 1000, versionPriority: 100}
