apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec:
  holderIdentity: replica-1
  leaseDurationSeconds: 15
  acquireTime: "2025-01-02T03:04:05.000006Z"
  renewTime: "2025-01-02T03:04:15.000006Z"
  leaseTransitions: 2
  strategy: OldestEmulationVersion
  preferredHolder: replica-2
