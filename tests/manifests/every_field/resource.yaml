apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.test}
spec:
  extendedResourceName: example.test/gpu
  selectors:
    - cel: {expression: 'device.driver == "gpu.example.test"'}
  config:
    - opaque: {driver: gpu.example.test, parameters: {sharing: timeSlicing}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: every-request}
spec:
  devices:
    requests:
      - name: first
        exactly:
          deviceClassName: gpu.example.test
          allocationMode: ExactCount
          count: 2
          adminAccess: false
          selectors:
            - cel: {expression: 'device.capacity["gpu.example.test"].memory.compareTo(quantity("8Gi")) >= 0'}
          tolerations:
            - {key: example.test/hot, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
          capacity: {requests: {memory: 1Gi}}
      - name: second
        firstAvailable:
          - {name: all, deviceClassName: gpu.example.test, allocationMode: All}
          - name: one
            deviceClassName: gpu.example.test
            selectors:
              - cel: {expression: 'device.attributes["gpu.example.test"].healthy'}
    constraints:
      - {requests: [first, second/one], matchAttribute: gpu.example.test/numa}
    config:
      - requests: [first]
        opaque: {driver: gpu.example.test, parameters: {mode: fast}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: template}
spec:
  metadata: {labels: {app: trainer}, annotations: {example.test/note: hello}}
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.example.test}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: on-a-node}
spec:
  driver: gpu.example.test
  nodeName: node-0
  pool: {name: rack-1/node-0, generation: 1, resourceSliceCount: 1}
  sharedCounters:
    - {name: shared, counters: {memory: {value: 16Gi}}}
  devices:
    - name: gpu-0
      attributes:
        numa: {int: 0}
        healthy: {bool: true}
        example.test/model: {string: large}
        firmware: {version: 1.2.3}
      capacity:
        memory: {value: 16384Mi, requestPolicy: {default: 1Gi}}
      consumesCounters:
        - {counterSet: shared, counters: {memory: {value: 8Gi}}}
      taints:
        - {key: example.test/hot, effect: NoSchedule, timeAdded: "2025-01-01T00:00:00Z"}
      bindsToNode: true
      bindingConditions: [attached]
      bindingFailureConditions: [failed]
      allowMultipleAllocations: true
    - name: gpu-1
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: in-a-zone}
spec:
  driver: gpu.example.test
  pool: {name: zone-a, generation: 0, resourceSliceCount: 2}
  nodeSelector:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: everywhere}
spec:
  driver: gpu.example.test
  pool: {name: network, generation: 0, resourceSliceCount: 1}
  allNodes: true
