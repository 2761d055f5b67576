# The paper's model on GPUs. The defaults of `sft` are the paper's settings.
stages: [measure, calibrate, label, sft, evaluate]
model:
  base: Qwen/Qwen2.5-Omni-7B
