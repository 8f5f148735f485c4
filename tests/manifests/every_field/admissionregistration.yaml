apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: every-field}
webhooks:
- name: by-url.example.com
  admissionReviewVersions: [v1, v1beta1]
  clientConfig: {url: "https://127.0.0.1:8443/mutate", caBundle: bm90IGEgY2VydGlmaWNhdGU=}
  failurePolicy: Ignore
  matchPolicy: Exact
  reinvocationPolicy: IfNeeded
  sideEffects: NoneOnDryRun
  timeoutSeconds: 5
  namespaceSelector:
    matchLabels: {team: a}
    matchExpressions: [{key: stage, operator: In, values: [test]}]
  objectSelector:
    matchExpressions: [{key: skip, operator: DoesNotExist}]
  matchConditions:
  - {name: not-a-node, expression: '!("system:nodes" in request.userInfo.groups)'}
  - {name: example.com/no-way-out, expression: "!authorizer.requestResource.check('bypass').allowed()"}
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: ["", apps], apiVersions: [v1], resources: [pods, "deployments/*", "*/status"], scope: Namespaced}
- name: by-service.example.com
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: default, name: hooks}
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: every-field}
webhooks:
- name: by-service.example.com
  admissionReviewVersions: [v2, v1beta1]
  clientConfig:
    service: {namespace: default, name: hooks, path: /validate/all, port: 8443}
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 30
  namespaceSelector: {matchLabels: {team: a}}
  objectSelector: {matchLabels: {checked: "yes"}}
  matchConditions: [{name: elsewhere, expression: request.namespace != 'kube-system'}]
  rules:
  - {operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*", pods/exec]}
  - {operations: [DELETE, CONNECT], apiGroups: [""], apiVersions: [v1], resources: ["*/*"], scope: Cluster}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: every-field.example.com}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: rules.example.com/v1, kind: ReplicaLimit}
  matchConstraints:
    matchPolicy: Exact
    namespaceSelector: {matchLabels: {team: a}}
    objectSelector:
      matchExpressions: [{key: tier, operator: NotIn, values: [free]}]
    resourceRules:
    - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments], resourceNames: [web, api], scope: Namespaced}
    excludeResourceRules:
    - {operations: [UPDATE], apiGroups: [apps], apiVersions: ["*"], resources: [deployments], resourceNames: [api]}
  matchConditions: [{name: limited, expression: params != null}]
  variables:
  - {name: replicas, expression: object.spec.replicas}
  - {name: fits, expression: variables.replicas <= params.most}
  validations:
  - expression: variables.fits
    message: too many replicas
    messageExpression: "'at most ' + string(params.most) + ' in ' + namespaceObject.metadata.name"
    reason: Forbidden
  - expression: oldObject == null || authorizer.group('apps').resource('deployments').check('scale').allowed()
  auditAnnotations:
  - {key: replicas, valueExpression: string(variables.replicas)}
  - {key: nothing, valueExpression: "null"}
status:
  observedGeneration: 1
  typeChecking:
    expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: unsure}]
  conditions: [{type: Ready, status: "True", reason: Checked, message: done, lastTransitionTime: "2025-01-01T00:00:00Z"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: least}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
  validations: [{expression: "namespaceObject == null || has(object.data)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: by-name}
spec:
  policyName: every-field.example.com
  paramRef: {name: limit, namespace: default, parameterNotFoundAction: Deny}
  validationActions: [Deny, Audit]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {matchLabels: {team: a}}
    objectSelector: {matchLabels: {checked: "yes"}}
    resourceRules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments], resourceNames: [web], scope: "*"}]
    excludeResourceRules: [{operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: by-selector}
spec:
  policyName: every-field.example.com
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchLabels: {team: a}
      matchExpressions: [{key: stage, operator: In, values: [test, live]}]
  validationActions: [Warn]
  matchResources: {}
