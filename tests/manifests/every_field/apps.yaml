# The pod templates here are small: the manifests for pods set each of their fields.
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolling, labels: {app: rolling}, annotations: {kubernetes.io/change-cause: first}}
spec:
  replicas: 4
  minReadySeconds: 5
  revisionHistoryLimit: 3
  progressDeadlineSeconds: 6
  paused: true
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  selector:
    matchLabels: {app: web}
    matchExpressions:
      - {key: tier, operator: In, values: [front]}
      - {key: canary, operator: DoesNotExist}
  template:
    metadata: {labels: {app: web, tier: front}, annotations: {note: text}}
    spec:
      restartPolicy: Always
      containers: [{name: web, image: "web:1"}]
status:
  observedGeneration: 1
  replicas: 4
  updatedReplicas: 3
  readyReplicas: 2
  availableReplicas: 1
  unavailableReplicas: 3
  terminatingReplicas: 1
  collisionCount: 1
  conditions:
    - type: Available
      status: "True"
      reason: MinimumReplicasAvailable
      message: available
      lastUpdateTime: "2025-01-01T00:00:00Z"
      lastTransitionTime: "2025-01-01T00:00:00Z"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: surging.example}
spec:
  strategy: {rollingUpdate: {maxSurge: 150%, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}, {name: proxy, image: proxy}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreating}
spec:
  strategy: {type: Recreate}
  selector: {matchExpressions: [{key: app, operator: NotIn, values: [db, cache]}]}
  template:
    spec: {containers: [{name: web, image: web}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 2
  minReadySeconds: 5
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: Exists}]}
  template:
    metadata: {labels: {app: web, tier: front}}
    spec: {restartPolicy: Always, containers: [{name: web, image: web}]}
status:
  observedGeneration: 1
  replicas: 2
  fullyLabeledReplicas: 2
  readyReplicas: 1
  availableReplicas: 1
  terminatingReplicas: 1
  conditions:
    - {type: ReplicaFailure, status: "True", reason: FailedCreate, message: quota, lastTransitionTime: "2025-01-01T00:00:00Z"}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web, labels: {owner: shop}}
spec:
  replicas: 2
  minReadySeconds: 5
  selector: {app: web}
  template:
    metadata: {labels: {app: web, tier: front}}
    spec: {restartPolicy: Always, containers: [{name: web, image: web}]}
status:
  observedGeneration: 1
  replicas: 2
  fullyLabeledReplicas: 2
  readyReplicas: 1
  availableReplicas: 1
  conditions:
    - {type: ReplicaFailure, status: "True", reason: FailedCreate, message: quota, lastTransitionTime: "2025-01-01T00:00:00Z"}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: defaulted}
spec:
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  serviceName: db
  podManagementPolicy: Parallel
  minReadySeconds: 5
  revisionHistoryLimit: 3
  ordinals: {start: 2}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1, maxUnavailable: 2}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      restartPolicy: Always
      containers:
        - {name: db, image: db, volumeMounts: [{name: data, mountPath: /data}, {name: scratch, mountPath: /tmp}]}
      volumes: [{name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data, labels: {disk: fast}}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: fast
        volumeMode: Filesystem
        resources: {requests: {storage: 1024Mi}}
status:
  observedGeneration: 1
  replicas: 3
  readyReplicas: 2
  currentReplicas: 1
  updatedReplicas: 2
  availableReplicas: 2
  currentRevision: db-1
  updateRevision: db-2
  collisionCount: 0
  conditions: [{type: Odd, status: "True", reason: Odd, message: odd, lastTransitionTime: "2025-01-01T00:00:00Z"}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: manual}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchExpressions: [{key: app, operator: In, values: [db]}]}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, annotations: {deprecated.daemonset.template.generation: "3"}}
spec:
  minReadySeconds: 5
  revisionHistoryLimit: 3
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}
  selector: {matchLabels: {app: agent}, matchExpressions: [{key: app, operator: Exists}]}
  template:
    metadata: {labels: {app: agent}}
    spec: {restartPolicy: Always, nodeSelector: {disk: fast, zone: a}, containers: [{name: agent, image: agent}]}
status:
  observedGeneration: 1
  currentNumberScheduled: 2
  desiredNumberScheduled: 3
  updatedNumberScheduled: 1
  numberMisscheduled: 1
  numberReady: 2
  numberAvailable: 1
  numberUnavailable: 2
  collisionCount: 1
  conditions: [{type: Odd, status: "True", reason: Odd, message: odd, lastTransitionTime: "2025-01-01T00:00:00Z"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: manual}
spec:
  updateStrategy: {type: OnDelete, rollingUpdate: {maxUnavailable: 1}}
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: agent, image: agent}]}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata:
  name: agent-1
  ownerReferences:
    - {apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: 7c1f0a52-0d0e-4a56-9d53-3f1b6a0c2e11, controller: true}
revision: 1
data: {spec: {template: {metadata: {labels: {app: agent}}}}}
