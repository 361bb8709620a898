# What both Deployments share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "3001"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: prerenderd
          args: [run, --config, /etc/prerenderd/prerenderd.toml]
          env:
            - { name: CREDENTIALS_DIRECTORY, value: /run/credentials }
          ports:
            - { name: admin, containerPort: 3001 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 450
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/prerenderd, readOnly: true }
            - { name: credentials, mountPath: /run/credentials, readOnly: true }
            - { name: state, mountPath: /var/lib/prerenderd }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: prerenderd } }
        - { name: credentials, secret: { secretName: prerenderd, defaultMode: 0440 } }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
