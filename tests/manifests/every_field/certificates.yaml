apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: every-field}
spec:
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIcU1JR1JBZ0VBTUM4eEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekVXTUJRR0ExVUVBd3dOYzNsegpkR1Z0T201dlpHVTZZVEJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCRytFd3RrcGRVVkhpZVBuCnZVcTJ3cFo3LzRCSjFNeFNzak9SVU9jYStkS1k0RFNGZnliekZxeWxYUDBjbDNpdzg2LzY3NHpITWZEbHdvbkEKSlBoNldOQ2dBREFLQmdncWhrak9QUVFEQWdOSUFEQkZBaUVBejVwcmtMNEh4a25GWEZwOGkvYnd5Q2NYRUMwaQpkZExuZ21YWG9KS3lTWFVDSUdnNFRScml0ODhBYW5EcXlJZHBnRkFVUlcvamI4OHd6SklvaUpaNFhCd2UKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
  signerName: example.com/signer
  expirationSeconds: 86400
  usages: [digital signature, key encipherment, client auth]
  username: someone
  uid: "7"
  groups: [team]
  extra: {example.com/scope: [read]}
status:
  conditions:
    - type: Approved
      status: "True"
      reason: ByHand
      message: Looks right.
      lastUpdateTime: "2025-01-01T00:00:00Z"
      lastTransitionTime: "2025-01-01T00:00:00Z"
  certificate: bm90IGtlcHQ=
