# Distillation from two teachers, the SFT judge and Qwen3-Omni (Table 9, panel E).
extends: 7b-opd.yaml
stages: [measure, calibrate, label, sft, opd, evaluate]
opd:
  start: base
  train_encoder: true
  teachers:
    - model: sft
    - model: Qwen/Qwen3-Omni-30B-A3B-Instruct
