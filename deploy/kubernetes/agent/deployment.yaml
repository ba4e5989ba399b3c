# Stands for your own agent. The label asks for the sidecar, which expects a container named agent.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-agent
  labels:
    toolpulse/sidecar: "true"
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: example-agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: example-agent }
    spec:
      containers:
        - name: agent
          image: registry.example.com/your-agent:1.0
