apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tagwake-data
  namespace: tagwake
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
