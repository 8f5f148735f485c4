apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: every-field}
rules:
  - {verbs: [get, list], apiGroups: ["", apps], resources: [pods, deployments/scale], resourceNames: [web]}
  - {verbs: ["*"], apiGroups: ["*"], resources: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: every-field}
rules:
  - {verbs: [get, list], apiGroups: ["", apps], resources: [pods, deployments/scale], resourceNames: [web]}
  - {verbs: ["*"], apiGroups: ["*"], resources: ["*"]}
  - {verbs: [get], nonResourceURLs: [/metrics, /logs/*]}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {example.com/aggregate: "true"}
    - matchExpressions: [{key: tier, operator: In, values: [web]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: every-field}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: every-field}
subjects:
  - {kind: User, apiGroup: rbac.authorization.k8s.io, name: ann}
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: "example:team"}
  - {kind: ServiceAccount, apiGroup: "", name: robot, namespace: default}
  - {kind: ServiceAccount, name: local}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: every-field}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: every-field}
subjects:
  - {kind: User, apiGroup: rbac.authorization.k8s.io, name: ann}
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: "example:team"}
  - {kind: ServiceAccount, apiGroup: "", name: robot, namespace: default}
