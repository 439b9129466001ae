apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: tagwake
  namespace: tagwake
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: tagwake-admission
  namespace: tagwake
spec:
  secretName: tagwake-admission-tls
  dnsNames: [tagwake-admission.tagwake.svc]
  issuerRef: {kind: Issuer, name: tagwake}
