apiVersion: apps/v1
kind: Deployment
metadata:
  name: onceward
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      # A pod exits as soon as its running work has finished. This only has to outlast the longest
      # timeout that a handler may have, which is an hour.
      terminationGracePeriodSeconds: 3630
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: onceward}
      containers:
        - name: onceward
          image: onceward
          envFrom:
            - secretRef: {name: onceward}
          env:
            - {name: GOMEMLIMIT, value: 600MiB}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          volumeMounts:
            - {name: config, mountPath: /etc/onceward, readOnly: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Leaves five minutes for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # /healthz ignores Postgres, whose outage a restart would not fix.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Keeps the doors open until the load balancer has let go. Some senders never retry.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
      volumes:
        - name: config
          configMap: {name: onceward}
