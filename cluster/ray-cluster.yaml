# An autoscaling cluster for KubeRay. The secret sc-ray-keys holds the keys of storage and hosted judges.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sc-ray
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 600
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # The head runs the jobs' drivers, and nothing that could starve them.
    template:
      spec:
        containers:
          - &node
            name: ray
            image: sc-ray:latest
            envFrom:
              - secretRef: {name: sc-ray-keys}
            resources:
              limits: {cpu: "8", memory: 32Gi}
  workerGroupSpecs:
    - groupName: cpu
      minReplicas: 1
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          containers:
            - *node
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - <<: *node
              resources:  # Eight GPUs of 80 GB.
                limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}
