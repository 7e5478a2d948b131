# @package _global_
# 8 ways to carry a phone, by 3 people with 3 phones.
# Set data.path; docs/methods/results.md says how to get the table.
# Recordings: Michel, Fourati, Genevès and Layaïda (Inria), CeCILL 2.1.
data:
  channels: [acc_x, acc_y, acc_z, gyr_x, gyr_y, gyr_z]
  rate: 12.5
train:
  max_epochs: 30
  patience: 5
search:
  space:
    model.hidden: [16, 32]
    train.lr: [0.003, 0.01]
    window.length: [13, 25]
    window.step: [6, 12, 25]
protocol:
  holdout: {device: [iPhone5], subject: [s3]}
  stop_early: false
