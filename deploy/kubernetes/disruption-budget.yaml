apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: settlewatch
  labels: {app.kubernetes.io/name: settlewatch}
spec:
  maxUnavailable: 1
  # While the database is down no instance is ready, which must not keep a machine from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: settlewatch}
