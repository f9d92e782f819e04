# Nothing can be copied out of a pod that has ended, so this one holds the run folders open for an hour.
apiVersion: v1
kind: Pod
metadata:
  name: deadheat-reader
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: reader
      image: busybox:1.37
      command: [sleep, "3600"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: runs
          mountPath: /runs
          readOnly: true
  volumes:
    - name: runs
      persistentVolumeClaim:
        claimName: deadheat-runs
