apiVersion: v1
kind: Service
metadata:
  name: balanced
  labels: {app: shop}
  annotations:
    service.kubernetes.io/topology-mode: Auto
    service.kubernetes.io/topology-aware-hints: Auto
spec:
  type: LoadBalancer
  selector: {app: shop, example.com/tier: front}
  ports:
    - {name: http, port: 80, targetPort: web, protocol: TCP, appProtocol: kubernetes.io/h2c, nodePort: 30010}
    - {name: dns, port: 53, targetPort: 5353, protocol: UDP, nodePort: 30011}
    - {name: dns-tcp, port: 53, targetPort: 5353, protocol: TCP, nodePort: 30011}
  clusterIP: 10.96.0.20
  clusterIPs: [10.96.0.20]
  ipFamilies: [IPv4]
  ipFamilyPolicy: PreferDualStack
  externalIPs: [192.0.2.10, "2001:db8::a"]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  loadBalancerIP: 192.0.2.20
  loadBalancerSourceRanges: [198.51.100.0/24, "2001:db8:a::/64"]
  loadBalancerClass: example.com/internal
  allocateLoadBalancerNodePorts: true
  externalTrafficPolicy: Local
  healthCheckNodePort: 30020
  internalTrafficPolicy: Local
  publishNotReadyAddresses: true
  trafficDistribution: PreferClose
status:
  loadBalancer:
    ingress: [{ip: 192.0.2.20, ipMode: Proxy, hostname: lb.example.com, ports: [{port: 80, protocol: TCP, error: Busy}]}]
  conditions:
    - {type: Ready, status: "True", reason: Provisioned, message: done, observedGeneration: 1, lastTransitionTime: "2025-01-02T03:04:05Z"}
---
apiVersion: v1
kind: Service
metadata:
  name: without-node-ports
  annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "198.51.100.0/24, 203.0.113.0/24"}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  externalTrafficPolicy: Cluster
  ports: [{port: 443}]
---
apiVersion: v1
kind: Service
metadata: {name: on-nodes}
spec:
  type: NodePort
  selector: {app: shop}
  trafficDistribution: PreferSameNode
  ipFamilyPolicy: SingleStack
  ports: [{name: a, port: 80}, {name: b, port: 81, protocol: SCTP, nodePort: 30030}]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec:
  type: ClusterIP
  clusterIP: None
  selector: {app: database}
  sessionAffinity: None
---
apiVersion: v1
kind: Service
metadata: {name: by-hand}
spec:
  clusterIP: None
  clusterIPs: [None]
  ipFamilies: [IPv6, IPv4]
  ipFamilyPolicy: RequireDualStack
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Service
metadata: {name: elsewhere}
spec:
  type: ExternalName
  externalName: db.example.com.
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Endpoints
metadata: {name: database}
subsets:
  - addresses:
      - ip: 10.1.0.2
        hostname: db-0
        nodeName: node-1
        targetRef: {apiVersion: v1, kind: Pod, namespace: shop, name: db-0, uid: a1, resourceVersion: "7", fieldPath: spec}
      - ip: "2001:db8::b"
    notReadyAddresses: [{ip: 10.1.0.3, hostname: db-1}]
    ports:
      - {name: sql, port: 5432, protocol: TCP, appProtocol: postgresql}
      - {name: stats, port: 8125, protocol: UDP}
  - addresses: [{ip: 10.1.0.1}]
