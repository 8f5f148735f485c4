apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations: {kubernetes.io/ingress.class: edge}
spec:
  ingressClassName: edge
  defaultBackend: {resource: {apiGroup: storage.example.com, kind: Bucket, name: static}}
  tls: [{hosts: [shop.example.com, "*.example.com"], secretName: shop-tls}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
          - {path: /login, pathType: Exact, backend: {service: {name: login, port: {name: http}}}}
          - {path: /img/.*, pathType: ImplementationSpecific, backend: {resource: {kind: Bucket, name: images}}}
    - host: "*.example.com"
    - host: a.example.org
    - host: b.example.org
status:
  loadBalancer:
    ingress: [{ip: 192.0.2.20, hostname: lb.example.com, ports: [{port: 80, protocol: TCP, error: Busy}]}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: edge
  annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
spec:
  controller: example.com/ingress-controller
  parameters: {apiGroup: example.com, kind: Parameters, name: edge, scope: Namespace, namespace: ingress}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: inner}
spec:
  controller: example.com/ingress-controller
  parameters: {kind: ConfigMap, name: inner}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: database}
spec:
  podSelector:
    matchLabels: {app: database}
    matchExpressions: [{key: tier, operator: In, values: [back, data]}]
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 5432, endPort: 5440, protocol: TCP}, {port: stats, protocol: UDP}, {protocol: SCTP}]
      from:
        - ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}
        - namespaceSelector: {matchLabels: {team: shop}}
          podSelector: {matchExpressions: [{key: app, operator: Exists}]}
  egress:
    - ports: [{port: 53}]
      to:
        - ipBlock: {cidr: "2001:db8::/32", except: ["2001:db8:a::/48"]}
        - podSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.77}
spec:
  parentRef: {group: gateway.example.com, resource: gateways, namespace: shop, name: edge}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: more}
spec:
  cidrs: [10.97.0.0/24, "fd00:97::/112"]
status:
  conditions:
    - {type: Ready, status: "True", reason: Checked, message: done, observedGeneration: 1, lastTransitionTime: "2025-01-02T03:04:05Z"}
