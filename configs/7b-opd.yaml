# The paper's best distillation (Table 3, panel B): the base model learns from a privileged Qwen3-Omni.
extends: 7b.yaml
stages: [measure, calibrate, label, opd, evaluate]
opd:
  teachers:
    - {model: Qwen/Qwen3-Omni-30B-A3B-Instruct, privileged: true}
  fraction: 0.8
  precision: bfloat16
