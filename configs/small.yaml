# The whole recipe on a CPU, with the 171M model.
stages: [measure, calibrate, label, sft, evaluate]
model:
  base: small
sft:
  epochs: 0.2
  batch_size: 8
  learning_rate: 4.0e-4
  lora_rank: 16
  lora_alpha: 96
  lora_dropout: 0
  train_projector: true  # The small model's projector starts out random.
  evaluations: 1
  tokens_per_forward: 3000
  gradient_checkpointing: false
