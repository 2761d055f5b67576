# The paper's best judge (Table 3, panel D): distillation, then DAPO with the gated reward.
extends: [7b-rl.yaml, 7b-opd.yaml]
stages: [measure, calibrate, label, opd, rl, evaluate]
