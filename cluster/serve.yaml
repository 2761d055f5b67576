# serve deploy cluster/serve.yaml
# To replace a judge, change its folder here and deploy again.
http_options:
  host: 127.0.0.1  # Any other address needs SC_RAY_API_KEY in the environment of the cluster's nodes.
  port: 8000
applications:
  - name: sc-ray
    import_path: sc_ray:serve_application
    args:
      judges:  # The first is the default.
        best: s3://bucket/runs/first/judge
        trained: s3://bucket/runs/first/sft/judge
      serve:
        max_replicas: 4
