# @package _global_
# A simulated mine at full size, with the whole search space of the protocol's source study. For a cluster.
defaults:
  - override /data: mine
  - override /search: random

data:
  simulation: {segments: 48, side_galleries: 4, rate: 50, later_share: 0.44}
features:
  field: [mag_x, mag_y, mag_z]
  gravity: [grav_x, grav_y, grav_z]
  gravity_points: down
  attitude: [roll, pitch, yaw]
  angles: radians
  rotation: ZXY
search:
  budget: 400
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
    train.lr: [0.0001, 0.001, 0.01]
    train.schedule: [static, plateau]
    train.batch_size: [32, 64, 128, 256, 512, 1024]
    model.layers: [1, 2, 3, 4]
    model.hidden: [128, 256, 512, 1024, 2048, 4096]
    window.length: [50, 100, 200, 350, 500, 700]
    window.step: [1, 2, 5, 20, 50, 100]
protocol:
  k: 10
