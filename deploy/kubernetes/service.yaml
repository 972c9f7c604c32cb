# Point your ingress here.
apiVersion: v1
kind: Service
metadata:
  name: onceward
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
---
# The console and the metrics have a service apart, so that no ingress exposes them by accident.
apiVersion: v1
kind: Service
metadata:
  name: onceward-admin
spec:
  ports:
    - {name: admin, port: 8081, targetPort: admin}
