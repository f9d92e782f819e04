# Models, and what engines compile. Every launch mounts it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: deadheat-cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
# Run folders.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: deadheat-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
