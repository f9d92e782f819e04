# A race from inside the cluster: kubectl apply -k examples/kubernetes
resources:
  - access.yaml
  - volumes.yaml
  - job.yaml
images:
  - name: deadheat
    newName: registry.example.com/deadheat # Where you pushed the image of the Dockerfile.
configMapGenerator:
  - name: deadheat-plan
    files:
      - benchmarks.toml # List a `pod` file or a small file of prompts here too.
