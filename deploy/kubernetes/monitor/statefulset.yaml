apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolpulse
spec:
  serviceName: toolpulse
  replicas: 1 # one monitor to a data folder; sidecars keep their calls while it is away
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: toolpulse
          image: toolpulse
          args: [monitor]
          env:
            - { name: TOOLPULSE_CONFIG, value: /etc/toolpulse/toolpulse.toml }
          envFrom:
            - secretRef: { name: toolpulse }
          ports:
            - { name: web, containerPort: 9470 }
          # Ready while it listens, so that metrics and calls still arrive when the monitor is in trouble.
          readinessProbe:
            tcpSocket: { port: web }
            periodSeconds: 5
          # No agent's traffic passes through this pod, so a stuck monitor may restart it.
          livenessProbe:
            httpGet: { path: /healthz, port: web }
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: settings, mountPath: /etc/toolpulse, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: toolpulse }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce] # block storage: SQLite is not safe on a network file system
        resources:
          requests: { storage: 20Gi }
