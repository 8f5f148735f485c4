apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: quorum}
spec:
  minAvailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: db}
    matchExpressions: [{key: role, operator: NotIn, values: [backup]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: "share:of-all"}
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: IfHealthyBudget
  selector: {}
