apiVersion: apps/v1
kind: Deployment
metadata:
  name: prerenderd-serve
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: prerenderd
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: prerenderd
          image: prerenderd
          env:
            # The singleton roles run here, where no autoscaler removes their pod.
            - { name: PRERENDERD_ROLES, value: "serve,ingest,probe" }
          ports:
            - { name: crawlers, containerPort: 3000 }
          # Not /readyz, which fails while PostgreSQL is down: these pods then still serve from memory.
          readinessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          # The Service takes a moment to stop sending requests.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 640Mi }
            limits: { memory: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: prerenderd
spec:
  selector:
    app.kubernetes.io/name: prerenderd
    app.kubernetes.io/component: serve
  ports:
    - { name: crawlers, port: 3000, targetPort: crawlers }
    - { name: admin, port: 3001, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: prerenderd-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: prerenderd
      app.kubernetes.io/component: serve
