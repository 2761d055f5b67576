# The paper's audio-adapted SFT, the last row of its Table 4.
extends: 7b.yaml
sft:
  train_encoder: true
  train_projector: lora
