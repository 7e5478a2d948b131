# @package _global_
# Magnetometer walks in 8 corridors, over a year.
# Set data.path; docs/methods/results.md says how to get the table.
# Recordings: Torres-Sospedra et al., UJIIndoorLoc-Mag, IPIN 2015.
data:
  channels: [mag_x, mag_y, mag_z]
train:
  max_epochs: 60
  patience: 10
search:
  space:
    model.hidden: [16, 32]
    train.lr: [0.003, 0.01]
    window.length: [10, 20]
    window.step: [1, 2, 10]
protocol:
  stop_early: false
  neighbours:
    edges:
      - [corridor1, corridor4]
      - [corridor1, corridor5]
      - [corridor1, corridor6]
      - [corridor1, corridor7]
      - [corridor1, corridor8]
      - [corridor2, corridor3]
      - [corridor2, corridor4]
      - [corridor2, corridor5]
      - [corridor2, corridor6]
      - [corridor2, corridor7]
      - [corridor2, corridor8]
