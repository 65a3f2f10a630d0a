apiVersion: apps/v1
kind: Deployment
metadata:
  name: settlewatch
  labels: {app.kubernetes.io/name: settlewatch}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: settlewatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: settlewatch}
    spec:
      automountServiceAccountToken: false
      # They would add variables that start with SETTLEWATCH_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: settlewatch}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: settlewatch
          image: settlewatch
          args: [run, --config, /etc/settlewatch/config/config.toml, --log-json]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SETTLEWATCH__API__ADVERTISE_URL, value: "http://$(POD_IP):8402"}
            - {name: SETTLEWATCH__DATABASE__URL_FILE, value: /etc/settlewatch/secrets/database-url}
            - {name: SETTLEWATCH__CHAIN__RPC_URLS_FILE, value: /etc/settlewatch/secrets/rpc-urls}
          ports:
            - {name: http, containerPort: 8402}
          # Ten minutes, since the first start of a new release may migrate the database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # A restart mends neither the database nor a node, so this asks about neither.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # It goes on serving until the Service has dropped it.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/settlewatch/config, readOnly: true}
            - {name: secrets, mountPath: /etc/settlewatch/secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: settlewatch}
        - name: secrets
          secret: {secretName: settlewatch, defaultMode: 0440}
        # Workbooks are put together here.
        - name: scratch
          emptyDir: {sizeLimit: 10Gi}
