apiVersion: batch/v1
kind: Job
metadata: {name: plain}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers: [{name: main, image: "work:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  parallelism: 3
  completions: 8
  completionMode: Indexed
  activeDeadlineSeconds: 600
  backoffLimit: 20
  backoffLimitPerIndex: 2
  maxFailedIndexes: 3
  ttlSecondsAfterFinished: 60
  suspend: false
  podReplacementPolicy: Failed
  managedBy: example.com/queue
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {containerName: main, operator: In, values: [1, 2, 42]}}
      - {action: FailIndex, onExitCodes: {operator: NotIn, values: [0, 3]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: Count, onPodConditions: [{type: example.com/Broken}]}
  successPolicy:
    rules:
      - {succeededIndexes: "0,2-4", succeededCount: 2}
      - {succeededCount: 7}
      - {succeededIndexes: "7"}
  template:
    metadata: {labels: {app: indexed}}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "work:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: queued.manually, labels: {team: data}}
spec:
  parallelism: 2
  suspend: true
  manualSelector: true
  podReplacementPolicy: TerminatingOrFailed
  selector:
    matchLabels: {app: queued}
    matchExpressions: [{key: tier, operator: In, values: [batch]}]
  template:
    metadata: {labels: {app: queued, tier: batch}, annotations: {note: waiting}}
    spec:
      restartPolicy: Never
      nodeSelector: {pool: spot}
      schedulingGates: [{name: example.com/quota}]
      tolerations: [{key: spot, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
      containers: [{name: main, image: "work:1"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "*/15 1-5,22 ? jan-jun Mon"
  timeZone: Europe/Paris
  startingDeadlineSeconds: 300
  concurrencyPolicy: Forbid
  suspend: false
  successfulJobsHistoryLimit: 2
  failedJobsHistoryLimit: 0
  jobTemplate:
    metadata: {labels: {app: nightly}, annotations: {note: reports}}
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers: [{name: main, image: "work:1"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sharded}
spec:
  schedule: "@every 1h30m"
  jobTemplate:
    spec:
      completions: 4
      completionMode: Indexed
      backoffLimitPerIndex: 1
      maxFailedIndexes: 1
      manualSelector: false
      podFailurePolicy:
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
      successPolicy:
        rules: [{succeededCount: 2}]
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "work:1"}]
