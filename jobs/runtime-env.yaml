# Everyone who can list the cluster's jobs can read this, so keys go in the nodes' own environment.
# sc-ray is installed on the nodes. The folder that you submit from travels, for its configs and rubrics.
working_dir: .
excludes: [.git, .venv, runs, sc_ray, tests, "*.wav", "*.flac", "*.mp3", "*.ogg"]
env_vars:
  SC_RAY_CACHE: s3://bucket/store
