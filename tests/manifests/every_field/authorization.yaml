# The answer to a SelfSubjectRulesReview depends on who asks, so tests/differential/test_access.py compares those.
# An access review may not have a name. These show that it is refused, whatever else is set.
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
metadata: {name: every-field}
spec:
  resourceAttributes:
    namespace: apidiff
    verb: list
    group: apps
    version: v1
    resource: deployments
    subresource: scale
    name: web
    fieldSelector: {requirements: [{key: metadata.name, operator: In, values: [web]}]}
    labelSelector: {rawSelector: tier=web}
  user: ann
  uid: "7"
  groups: [team]
  extra: {example.com/scope: [read]}
---
apiVersion: authorization.k8s.io/v1
kind: LocalSubjectAccessReview
metadata: {name: every-field}
spec:
  resourceAttributes:
    namespace: apidiff
    verb: list
    group: apps
    version: v1
    resource: deployments
    subresource: scale
    name: web
    fieldSelector: {requirements: [{key: metadata.name, operator: In, values: [web]}]}
    labelSelector: {rawSelector: tier=web}
  user: ann
  uid: "7"
  groups: [team]
  extra: {example.com/scope: [read]}
---
apiVersion: authorization.k8s.io/v1
kind: SelfSubjectAccessReview
metadata: {name: every-field}
spec:
  nonResourceAttributes: {verb: get, path: /metrics}
