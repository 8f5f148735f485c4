apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {revision: {{ quote .Release.Revision }} }
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: "shop:1"}]
