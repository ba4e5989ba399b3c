apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: toolpulse
    includeSelectors: true
configMapGenerator:
  - name: toolpulse
    files: [toolpulse.toml]
