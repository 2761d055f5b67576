# docker build -f cluster/Dockerfile -t sc-ray .
FROM python:3.11-bookworm
# KubeRay's probes call wget. torch and vLLM bring their own CUDA libraries.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /opt/sc-ray/
COPY configs /opt/sc-ray/configs
COPY sc_ray /opt/sc-ray/sc_ray
RUN pip install --no-cache-dir "/opt/sc-ray[hosted,paper,s3,vllm]"
RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
# Without this file, Ray's head asks cloud metadata addresses at every start.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
