# @package _global_
# 7 shoulder exercises by 10 people on both arms. Does the model hold for new people? And on the other arm?
defaults:
  - override /data: watch

data:
  rate: 12.5
window:
  length: 25
train:
  max_epochs: 30
  patience: 5
search:
  space:
    model.hidden: [16, 32]
    train.lr: [0.003, 0.01]
    window.step: [6, 12]
protocol:
  axes: [subject, side]
  select_on: cross_subject
  stop_early: false  # show all 59, even of an ensemble that is certain to fail
