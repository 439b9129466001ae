apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tagwake
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tagwake}
  podMetricsEndpoints:
    - port: http
    # The webhook. Naming its CA's Secret would make the operator reject this whole monitor where there is no webhook.
    # A scrape sends no credentials, and the other pods' metrics are plain HTTP.
    - port: https
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
