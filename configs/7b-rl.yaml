# The paper's SFT, then DAPO with its gated reward (Table 3, panel C).
extends: 7b.yaml
stages: [measure, calibrate, label, sft, rl, evaluate]
rl:
  reward: gated
  max_tokens: 4096
  precision: bfloat16
