apiVersion: authentication.k8s.io/v1
kind: TokenReview
metadata: {name: every-field}
spec: {token: not-a-token, audiences: [example.com]}
---
apiVersion: authentication.k8s.io/v1
kind: SelfSubjectReview
metadata: {name: every-field}
