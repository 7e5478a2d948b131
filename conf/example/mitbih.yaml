# @package _global_
# Normal, supraventricular and ventricular heartbeats of 43 patients. Set data.path to 'FOLDER/{subject}.hea'.
# Recordings and labels: the MIT-BIH Arrhythmia Database (Moody and Mark 2001, PhysioNet), ODC-By 1.0.
data:
  exclude: [102.hea, 104.hea, 107.hea, 217.hea]  # paced
  channels: [MLII]
  group_map: {subject: {202: 201}}
  events: atr
  label_map: {"*": {N: N, L: N, R: N, e: N, j: N, V: V, E: V, A: S, a: S, J: S, S: S, "*": ""}}
window: {before: 90, length: 234}
model: {name: forest, statistics: samples, trees: 30}
protocol: {population: subject, rotate_repeats: 2}
