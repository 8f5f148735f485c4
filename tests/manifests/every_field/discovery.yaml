apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: database-4
  labels: {kubernetes.io/service-name: database}
addressType: IPv4
ports:
  - {name: sql, port: 5432, protocol: TCP, appProtocol: postgresql}
  - {name: all}
  - {port: 53, protocol: UDP}
endpoints:
  - addresses: [10.1.0.2, 10.1.0.3]
    conditions: {ready: true, serving: true, terminating: false}
    hostname: db-0
    nodeName: node-1
    zone: east
    deprecatedTopology: {example.com/rack: r1}
    hints: {forZones: [{name: east}, {name: west}], forNodes: [{name: node-1}]}
    targetRef: {apiVersion: v1, kind: Pod, namespace: shop, name: db-0, uid: a1, resourceVersion: "7", fieldPath: spec}
  - addresses: [10.1.0.4, 10.1.0.5]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: database-6}
addressType: IPv6
endpoints: [{addresses: ["2001:db8::b"]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: database-by-name}
addressType: FQDN
ports: [{port: 5432}]
endpoints: [{addresses: [db.example.com]}]
