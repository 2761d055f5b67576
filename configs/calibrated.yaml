# The calibrated judge alone: minutes on a CPU, and no train pairs needed.
stages: [measure, calibrate, evaluate]
