# A 7B judge on one GPU of 32 GB or more. The secret sc-ray-keys must also hold SC_RAY_API_KEY.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: sc-ray-judge
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: sc-ray
        import_path: sc_ray:serve_application
        args:
          judges: {best: "s3://bucket/runs/first/judge"}
          serve: {gpus: 1}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: sc-ray:latest
              envFrom:
                - secretRef: {name: sc-ray-keys}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}
