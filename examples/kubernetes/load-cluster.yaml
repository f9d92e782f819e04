# A Ray cluster of CPUs that sends load to services in the same Kubernetes cluster. The image holds deadheat[ray].
# Requests equal limits, and are whole cores: a throttled worker sends late.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: deadheat-load
spec:
  headGroupSpec:
    rayStartParams: {num-cpus: "0", include-dashboard: "false", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: head
            image: registry.example/deadheat:1
            resources:
              limits: {cpu: 2, memory: 8Gi}
  workerGroupSpecs:
    - groupName: load
      replicas: 4
      minReplicas: 4
      maxReplicas: 4
      rayStartParams: {num-cpus: "7"} # One core is left for Ray itself.
      template:
        spec:
          containers:
            - name: worker
              image: registry.example/deadheat:1
              resources:
                limits: {cpu: 8, memory: 8Gi}
