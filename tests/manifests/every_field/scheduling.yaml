apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch}
value: 1000000000
globalDefault: true
preemptionPolicy: Never
description: For jobs that can wait.
