# A patch that sends the container named agent through a native sidecar (Kubernetes 1.29 or newer).
apiVersion: apps/v1
kind: Deployment
metadata:
  name: set-by-the-patch-target
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 90 # the agent stops first; the sidecar then drains and ships the rest
      initContainers:
        - name: toolpulse
          image: toolpulse
          restartPolicy: Always # this makes it a sidecar: started before the agent, stopped after it
          args: [capture, --ship-to, "http://toolpulse:9470"]
          env:
            # Plain HTTP inside the cluster. Without a mesh or a trusted network, ship to a TLS ingress instead.
            - { name: TOOLPULSE_SHIP__ALLOW_HTTP, value: "true" }
            - name: TOOLPULSE_SHIP__TOKEN
              valueFrom:
                secretKeyRef: { name: toolpulse, key: TOOLPULSE_WEB__TOKENS__INGEST }
          # The proxy listens on loopback, where the kubelet's own HTTP probes can't reach.
          startupProbe:
            exec:
              command: &proxy-is-live
                - python
                - -c
                - import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/.toolpulse/live'); assert c.getresponse().status == 200
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: *proxy-is-live
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext: &locked-down
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: toolpulse-data, mountPath: /data }
            - { name: toolpulse-tmp, mountPath: /tmp }
        # Hands the agent the public roots and the proxy's CA, but neither the CA's key nor the spool.
        - name: toolpulse-trust
          image: toolpulse
          args: [exec, --, sh, -c, 'install -m 644 "$SSL_CERT_FILE" /trust/bundle.pem']
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 256Mi }
          securityContext: *locked-down
          volumeMounts:
            - { name: toolpulse-data, mountPath: /data }
            - { name: toolpulse-trust, mountPath: /trust }
      containers:
        - name: agent
          env:
            - { name: HTTP_PROXY, value: "http://127.0.0.1:8470" }
            - { name: HTTPS_PROXY, value: "http://127.0.0.1:8470" }
            - { name: http_proxy, value: "http://127.0.0.1:8470" }
            - { name: https_proxy, value: "http://127.0.0.1:8470" }
            # Add your API server's address if the agent calls it, since that has a CA of its own.
            - { name: NO_PROXY, value: &direct "169.254.169.254,169.254.170.2,169.254.170.23,metadata.google.internal,kubernetes.default.svc" }
            - { name: no_proxy, value: *direct }
            - { name: NODE_USE_ENV_PROXY, value: "1" }
            - { name: SSL_CERT_FILE, value: /etc/toolpulse-trust/bundle.pem }
            - { name: REQUESTS_CA_BUNDLE, value: /etc/toolpulse-trust/bundle.pem }
            - { name: CURL_CA_BUNDLE, value: /etc/toolpulse-trust/bundle.pem }
            - { name: NODE_EXTRA_CA_CERTS, value: /etc/toolpulse-trust/bundle.pem }
            - { name: AWS_CA_BUNDLE, value: /etc/toolpulse-trust/bundle.pem }
            - { name: GIT_SSL_CAINFO, value: /etc/toolpulse-trust/bundle.pem }
            - { name: GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, value: /etc/toolpulse-trust/bundle.pem }
          volumeMounts:
            - { name: toolpulse-trust, mountPath: /etc/toolpulse-trust, readOnly: true }
      volumes:
        - name: toolpulse-data
          emptyDir: { sizeLimit: 2Gi } # above spool.max_megabytes, or a full spool would evict the pod
        - name: toolpulse-tmp
          emptyDir: {}
        - name: toolpulse-trust
          emptyDir: {}
