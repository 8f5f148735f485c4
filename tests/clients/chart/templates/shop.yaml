apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
      - name: web
        image: shop:1
        env: [{name: GREETING, value: {{ quote .Values.greeting }} }]
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec:
  selector: {app: shop}
  ports: [{port: 80}]
---
apiVersion: shop.example.com/v1
kind: Shelf
metadata: {name: {{ .Release.Name }} }
spec: {label: {{ quote .Values.greeting }} }
{{- if .Values.monitored }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: monitoring}
{{- end }}
