# The demo: three short trainings of the mini model.
stages: [measure, calibrate, label, sft, opd, rl, evaluate]
model:
  base: mini
sft:
  epochs: 1
  batch_size: 2
  learning_rate: 2.0e-3
  lora_rank: 16
  lora_alpha: 64
  lora_dropout: 0
  train_projector: true  # A preset's projector starts out random.
  align_projector: true
  rationales: false  # Writing them would double the demo's time.
  reference_summary: false
  transcripts: false
  swap_sides: true
  evaluations: 1
  gradient_checkpointing: false
opd:
  max_steps: 4
  batch_size: 4
  learning_rate: 1.0e-5
  lora_rank: 16
  lora_alpha: 32
  reply_tokens: 128
  evaluations: 1
  gradient_checkpointing: false
rl:
  max_steps: 4
  batch_size: 2
  resamples: 1
  learning_rate: 5.0e-5
  lora_rank: 16
  lora_alpha: 32
  reply_tokens: 128
  evaluations: 1
  gradient_checkpointing: false
