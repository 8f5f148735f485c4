apiVersion: v1
kind: LimitRange
metadata: {name: every-limit}
spec:
  limits:
    - type: Container
      max: {cpu: "2", memory: 1Gi, example.test/widget: "2"}
      min: {cpu: 100m, memory: 4Mi}
      default: {cpu: "0.5", memory: 512Mi}
      defaultRequest: {cpu: 200m}
      maxLimitRequestRatio: {cpu: "10"}
    - type: Pod
      max: {cpu: "4"}
      min: {cpu: 200m}
    - type: PersistentVolumeClaim
      min: {storage: 1Gi}
    - type: example.test/other
      max: {example.test/things: "3"}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: counts}
spec:
  hard:
    pods: "10"
    requests.cpu: "1.5"
    limits.cpu: "2"
    memory: 1Gi
    limits.memory: 2Gi
    requests.storage: 10Gi
    services.nodeports: "1"
    requests.hugepages-2Mi: 4Mi
    requests.example.test/widget: "2"
    count/deployments.apps: "3"
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: scoped}
spec:
  hard: {pods: "10", cpu: "2"}
  scopes: [NotTerminating, NotBestEffort]
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [high]}
      - {scopeName: CrossNamespacePodAffinity, operator: Exists}
