# @package _global_
# Activity records in continuous recordings, judged by segment F1.
# Set data.path; see docs/methods/segments.md.
# Recordings: Reyes-Ortiz et al., Neurocomputing 2015; not for commercial use.
data:
  channels: [acc_x, acc_y, acc_z, gyro_x, gyro_y, gyro_z]
  rate: 12.5
window:
  length: 25
  step: 8
  label: majority
train:
  max_epochs: 30
  patience: 5
protocol:
  measure: segment_f1
  background: background
  floor: 0.5
