apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: every-flow}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: workload-low}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: User, user: {name: operator}}
        - {kind: Group, group: {name: operators}}
        - {kind: ServiceAccount, serviceAccount: {namespace: default, name: "*"}}
      resourceRules:
        - {verbs: [get, list], apiGroups: [""], resources: [pods], namespaces: [default]}
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/healthz, /metrics/*]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: queued}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 20
    borrowingLimitPercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 20}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: rejecting}
spec:
  type: Limited
  limited:
    limitResponse: {type: Reject}
