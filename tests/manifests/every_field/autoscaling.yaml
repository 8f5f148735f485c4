apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: resources}
spec:
  scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    - type: ContainerResource
      containerResource: {name: memory, container: main, target: {type: AverageValue, averageValue: 0.5Gi}}
    - type: Pods
      pods:
        metric: {name: requests, selector: {matchLabels: {verb: get}}}
        target: {type: AverageValue, averageValue: 1k}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: outside}
spec:
  scaleTargetRef: {apiVersion: example.com/v1, kind: Worker, name: pool}
  maxReplicas: 10
  metrics:
    - type: Object
      object:
        describedObject: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: front}
        metric: {name: hits}
        target: {type: Value, value: 2k}
    - type: External
      external:
        metric: {name: queue, selector: {matchExpressions: [{key: queue, operator: In, values: [mail]}]}}
        target: {type: AverageValue, averageValue: "30"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: behaving}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  maxReplicas: 10
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 30
      selectPolicy: Min
      tolerance: 50m
      policies: [{type: Pods, value: 2, periodSeconds: 60}, {type: Percent, value: 50, periodSeconds: 1800}]
    scaleDown: {selectPolicy: Disabled}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  targetCPUUtilizationPercentage: 70
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: annotated
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: >-
      [{"type": "Pods", "pods": {"metricName": "requests", "targetAverageValue": "1000"}},
      {"type": "Object", "object": {"target": {"apiVersion": "v1", "kind": "Service", "name": "web"},
      "metricName": "hits", "averageValue": "5", "targetValue": "3"}},
      {"type": "External", "external": {"metricName": "queue", "targetValue": "30"}},
      {"type": "Resource", "resource": {"name": "memory", "targetAverageUtilization": 50}}]
    autoscaling.alpha.kubernetes.io/behavior: >-
      {"ScaleDown": {"StabilizationWindowSeconds": 60, "Policies": [{"Type": "Pods", "Value": 1, "PeriodSeconds": 30}]}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
