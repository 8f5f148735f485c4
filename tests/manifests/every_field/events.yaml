apiVersion: v1
kind: Event
metadata: {name: shop.1}
involvedObject: {apiVersion: v1, kind: Pod, namespace: shop, name: web, uid: a1, resourceVersion: "7", fieldPath: "spec.containers{web}"}
related: {apiVersion: v1, kind: Node, name: node-1}
type: Warning
reason: BackOff
action: Restart
message: Back-off restarting failed container
source: {component: kubelet, host: node-1}
reportingComponent: example.com/kubelet
reportingInstance: node-1
firstTimestamp: "2015-01-02T03:04:05Z"
lastTimestamp: "2015-01-02T03:05:05Z"
eventTime: "2015-01-02T03:04:05.000006Z"
count: 3
series: {count: 3, lastObservedTime: "2015-01-02T03:05:05.000006Z"}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: shop.2}
regarding: {apiVersion: v1, kind: Pod, namespace: shop, name: web, uid: a1, resourceVersion: "7", fieldPath: "spec.containers{web}"}
related: {apiVersion: v1, kind: Node, name: node-1}
type: Normal
reason: Scheduled
action: Binding
note: Assigned to node-1
reportingController: example.com/scheduler
reportingInstance: scheduler-1
eventTime: "2015-01-02T03:04:05.000006Z"
series: {count: 2, lastObservedTime: "2015-01-02T03:05:05.000006Z"}
deprecatedCount: 0
deprecatedSource: {}
deprecatedFirstTimestamp: null
deprecatedLastTimestamp: null
