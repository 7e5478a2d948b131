# @package _global_
# 8 hand motions by 5 people over 30 days, from an EMG armband.
# Set data.path; docs/methods/results.md says how to get the table.
# Recordings: github.com/Suguru55/Wearable_Sensor_Long-term_sEMG_Dataset, Apache-2.0.
data:
  channels: ["emg*"]
train:
  max_epochs: 30
  patience: 5
search:
  space:
    model.hidden: [16, 32]
    train.lr: [0.003, 0.01]
    window.length: [20, 40]
    window.step: [20, 30, 40]
protocol:
  stop_early: false
