apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {node-role.kubernetes.io/worker: "", kubernetes.io/role: edge}
spec:
  podCIDR: 10.244.1.0/24
  podCIDRs: [10.244.1.0/24, "fd00:a::/64"]
  providerID: example://node-1
  externalID: i-1
  unschedulable: true
  taints:
    - {key: example.com/gpu, value: a100, effect: NoSchedule}
    - {key: example.com/gpu, effect: NoExecute, timeAdded: "2025-01-02T03:04:05Z"}
  configSource:
    configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config}
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110", hugepages-2Mi: 128Mi, hugepages-1Gi: 2Gi, example.com/gpu: "2"}
  allocatable: {cpu: 3500m, memory: 15Gi, pods: "110"}
  phase: Running
  conditions:
    - {type: Ready, status: "True", reason: KubeletReady, message: ready, lastHeartbeatTime: "2025-01-02T03:04:05Z", lastTransitionTime: "2025-01-02T03:04:05Z"}
  addresses: [{type: InternalIP, address: 10.0.0.1}, {type: ExternalIP, address: 192.0.2.1}, {type: Hostname, address: node-1}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  nodeInfo:
    machineID: m1
    systemUUID: s1
    bootID: b1
    kernelVersion: 6.1.0
    osImage: Debian
    containerRuntimeVersion: containerd://2.0.0
    kubeletVersion: v1.34.3
    kubeProxyVersion: v1.34.3
    operatingSystem: linux
    architecture: amd64
    swap: {capacity: 1024}
  images: [{names: ["example.com/shop:1"], sizeBytes: 1000}]
  volumesInUse: [kubernetes.io/csi/disk^1]
  volumesAttached: [{name: kubernetes.io/csi/disk^1, devicePath: /dev/sdb}]
  config:
    assigned: {configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config, uid: a1, resourceVersion: "7"}}
    active: {configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config, uid: a1, resourceVersion: "7"}}
    lastKnownGood: {configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config, uid: a1, resourceVersion: "7"}}
    error: none
  runtimeHandlers: [{name: crun, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
  features: {supplementalGroupsPolicy: true}
---
apiVersion: v1
kind: Node
metadata: {name: node-2}
spec: {podCIDR: 10.244.2.0/24}
status:
  capacity: {cpu: "2"}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandboxed}
handler: runsc
overhead:
  podFixed: {cpu: 250m, memory: 120Mi, hugepages-2Mi: 4Mi, example.com/gpu: "1"}
scheduling:
  nodeSelector: {example.com/sandbox: "true"}
  tolerations:
    - {key: example.com/sandbox, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 60}
    - {operator: Exists}
