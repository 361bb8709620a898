# Each key becomes a file that the daemon reads as the setting of that name. With an empty token it refuses to start.
apiVersion: v1
kind: Secret
metadata:
  name: prerenderd
stringData:
  database.url: postgresql://prerenderd:PASSWORD@postgres/prerenderd
  serve.token: ""
  admin.token: ""
