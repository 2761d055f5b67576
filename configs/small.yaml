# The whole recipe on a CPU, with the mini model.
stages: [measure, calibrate, label, sft, evaluate]
model:
  base: mini
sft:
  epochs: 4
  batch_size: 4
  learning_rate: 1.0e-3
  lora_rank: 16
  lora_alpha: 64
  lora_dropout: 0
  train_projector: true  # A preset's projector starts out random.
  align_projector: true
  bare_weight: 3
  digit_weight: 0.05  # The figures in the calibrated judge's rationales would drown out the verdicts.
  transcripts: false
  swap_sides: true
  evaluations: 4
  gradient_checkpointing: false
rl:  # Add it to the stages, after sft.
  max_steps: 24
  batch_size: 8
  learning_rate: 1.0e-4
  lora_rank: 16
  lora_alpha: 32
  lora_dropout: 0
  reply_tokens: 256
  swap_sides: true
  evaluations: 2
  gradient_checkpointing: false
