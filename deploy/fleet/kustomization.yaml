# Turns deploy/kubernetes into a fleet with its data in a bucket. Create the Secrets first: see docs/fleet.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
  - nats.yaml
replicas:
  - { name: toolpulse, count: 2 }
configMapGenerator:
  - name: nats
    files: [nats.conf]
  - name: toolpulse-fleet
    literals:
      - TOOLPULSE_FLEET__SERVERS=["nats://nats-0.nats:4222", "nats://nats-1.nats:4222", "nats://nats-2.nats:4222"]
      - TOOLPULSE_FLEET__USER=toolpulse
      - TOOLPULSE_FLEET__ALLOW_PLAINTEXT=true # without a mesh or a trusted network, give NATS certificates instead
patches:
  - target: { kind: StatefulSet, name: toolpulse }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/envFrom/-, value: { configMapRef: { name: toolpulse-fleet } } }
      - { op: add, path: /spec/template/spec/containers/0/envFrom/-, value: { secretRef: { name: toolpulse-fleet } } }
      # /healthz fails while any partition is unwatched, which a restart of this monitor would not mend.
      - { op: replace, path: /spec/template/spec/containers/0/livenessProbe, value: { tcpSocket: { port: web }, failureThreshold: 10 } }
  - target: { kind: Deployment, labelSelector: toolpulse/sidecar=true }
    patch: |
      - { op: test, path: /spec/template/spec/initContainers/0/name, value: toolpulse }
      - { op: replace, path: /spec/template/spec/initContainers/0/args, value: [capture] }
      - { op: remove, path: /spec/template/spec/initContainers/0/env }
      - op: add
        path: /spec/template/spec/initContainers/0/envFrom
        value: [{ configMapRef: { name: toolpulse-fleet } }, { secretRef: { name: toolpulse-fleet } }]
