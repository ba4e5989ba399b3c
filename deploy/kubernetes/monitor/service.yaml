apiVersion: v1
kind: Service
metadata:
  name: toolpulse
spec:
  ports:
    - name: web
      port: 9470
      targetPort: web
