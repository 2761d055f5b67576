# The audio-adapted SFT judge learns from Qwen3-Omni, with its encoder (Table 9, panel D).
extends: [7b-opd.yaml, 7b-audio.yaml]
stages: [measure, calibrate, label, sft, opd, evaluate]
opd:
  train_encoder: true
