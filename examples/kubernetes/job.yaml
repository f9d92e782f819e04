apiVersion: batch/v1
kind: Job
metadata:
  name: deadheat
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: # A mesh's proxy would be timed with the engine, and an eviction would end the race.
        sidecar.istio.io/inject: "false"
        linkerd.io/inject: disabled
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      serviceAccountName: deadheat
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # To remove the engine's pod and write the report.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: deadheat
          image: deadheat
          args: [run, /plan/benchmarks.toml, --out, /runs/$(POD_NAME)] # To go on with a race, name its folder and add --resume.
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: HF_TOKEN # For a gated model: kubectl create secret generic deadheat-hub --from-file=token=FILE
              valueFrom:
                secretKeyRef:
                  name: deadheat-hub
                  key: token
                  optional: true
          resources:
            requests: # No CPU limit: a throttled client would add its pauses to every latency.
              cpu: 4
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: plan
              mountPath: /plan
            - name: runs
              mountPath: /runs
      volumes:
        - name: plan
          configMap:
            name: deadheat-plan
        - name: runs
          persistentVolumeClaim:
            claimName: deadheat-runs
