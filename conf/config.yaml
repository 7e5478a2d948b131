# The groups, each with its default option. Choose another with `model=gru`.
defaults:
  - _self_
  - data: files
  - features: raw
  - model: lstm
  - train: default
  - search: grid
  - protocol: guarded
  - cluster: local
  - tracking: local
  - example: null

study: null  # studies/<name of the config, the example or the data>
window:
  length: 50
  step: 10
  label: pure
search:
  space: {}
