apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceward
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: onceward}
