# The monitor, and an example agent with its sidecar. Create the Secret first: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - monitor
  - agent/deployment.yaml
patches:
  - path: agent/sidecar.yaml
    target:
      kind: Deployment
      labelSelector: toolpulse/sidecar=true
images:
  - name: toolpulse
    newName: registry.example.com/toolpulse
    newTag: 0.1.0
