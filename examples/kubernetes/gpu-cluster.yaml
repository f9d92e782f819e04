# A Ray cluster whose workers have one GPU each, for engines that deadheat starts. It needs the KubeRay operator.
# A pod has no Docker daemon, so the image holds the engines as programs, beside deadheat[ray].
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: deadheat
spec:
  headGroupSpec:
    rayStartParams: {num-cpus: "0", include-dashboard: "false", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: head
            image: registry.example/deadheat-engines:1
            resources:
              limits: {cpu: 2, memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpus
      replicas: 4
      minReplicas: 4
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: registry.example/deadheat-engines:1
              resources:
                limits: {cpu: 12, memory: 96Gi, nvidia.com/gpu: 1}
