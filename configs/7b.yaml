# The paper's SFT (appendix C.1) on GPUs. Its three runs are --set "sft.seed=[42, 123, 456]".
stages: [measure, calibrate, label, sft, evaluate]
model:
  base: Qwen/Qwen2.5-Omni-7B
sft:
  fraction: 0.8
  epochs: 6
  batch_size: 64  # The paper's 8 GPUs, with 2 pairs at a time and 4 accumulation steps.
  max_tokens: 5120
  learning_rate: 5.0e-5
  warmup_fraction: 0.05
  weight_decay: 0
  lora_rank: 128
  lora_alpha: 256
  lora_dropout: 0.05
  train_language: true
  train_projector: false
  train_encoder: false
  precision: bfloat16
  seed: 42
