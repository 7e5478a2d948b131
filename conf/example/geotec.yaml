# @package _global_
# 5 activities in sequence, by 23 people with a phone and a watch. Will it work for the next person?
# Set data.path; docs/methods/results.md says how to get the table.
# Recordings: Matey-Sanz, Casteleyn and Granell, Data in Brief 2023, CC BY 4.0.
data:
  channels: [acc_x, acc_y, acc_z, gyro_x, gyro_y, gyro_z]
  rate: 25
window:
  length: 25
  step: 25
  label: majority
train:
  max_epochs: 30
  patience: 5
protocol:
  axes: [subject]
  population: subject
  floor: 0.75
  stop_early: false
