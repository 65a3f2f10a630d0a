apiVersion: v1
kind: Service
metadata:
  name: settlewatch
  labels: {app.kubernetes.io/name: settlewatch}
spec:
  selector: {app.kubernetes.io/name: settlewatch}
  ports:
    - {name: http, port: 8402, targetPort: http}
---
# Its name resolves to every instance, ready or not, so that Prometheus can scrape each.
apiVersion: v1
kind: Service
metadata:
  name: settlewatch-instances
  labels: {app.kubernetes.io/name: settlewatch}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: settlewatch}
  ports:
    - {name: http, port: 8402, targetPort: http}
