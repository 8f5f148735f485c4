# The answer to a SelfSubjectReview depends on who asks, so tests/differential/test_access.py compares those.
apiVersion: authentication.k8s.io/v1
kind: TokenReview
metadata: {name: every-field}
spec: {token: not-a-token, audiences: [example.com]}
