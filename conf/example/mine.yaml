# @package _global_
# Simulated geomagnetic positioning in a mine: another phone, another walker, and three years later.
defaults:
  - override /data: mine

data:
  rate: 2.5
features:
  field: [mag_x, mag_y, mag_z]
  gravity: [grav_x, grav_y, grav_z]
  gravity_points: down
  attitude: [roll, pitch, yaw]
  angles: radians
  rotation: ZXY
window:
  length: 20
  step: 3
train:
  max_epochs: 30
  patience: 5
search:
  space:
    features.name:
      - magnitude
      - magnitude+attitude
      - vector
      - vector+attitude
      - gravity
      - gravity+attitude
      - world
      - world+attitude
protocol:
  stop_early: false
