# The paper's best recipe on the cluster of ray-cluster.yaml. Applied again after a failure, it resumes.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sc-ray-run
spec:
  clusterSelector:
    ray.io/cluster: sc-ray
  entrypoint: >-
    sc-ray run 7b-opd-rl --pairs s3://bucket/pairs.csv --votes s3://bucket/votes.csv
    --out s3://bucket/runs/first --set placement.gpus=8 --set placement.wait_seconds=1800
  runtimeEnvYAML: |
    env_vars:
      SC_RAY_CACHE: s3://bucket/store
