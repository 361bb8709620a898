apiVersion: apps/v1
kind: Deployment
metadata:
  name: prerenderd-render
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: prerenderd
      app.kubernetes.io/component: render
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: prerenderd
          image: prerenderd
          env:
            - { name: PRERENDERD_ROLES, value: render }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
---
# The metric is a recording rule of deploy/prometheus/alerts.yml, which an external-metrics adapter must offer.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: prerenderd-render
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: prerenderd-render }
  minReplicas: 1
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric: { name: "job:prerenderd_render_backlog:max" }
        # About a minute's work for one pod.
        target: { type: AverageValue, averageValue: "120" }
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
