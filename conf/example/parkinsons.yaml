# @package _global_
# A symptom score from the voices of 42 patients. Set data.path to parkinsons_updrs.data.
# Recordings: Parkinsons Telemonitoring (Tsanas, Little, McSharry and Ramig 2010, UCI repository), CC BY 4.0.
data:
  channels: [age, sex, "jitter*", "shimmer*", nhr, hnr, rpde, dfa, ppe]
  columns: {target: total_UPDRS, time: test_time}
  time_unit: days
window: {length: 1, step: 1}
model: {name: forest, trees: 30}
protocol: {population: subject, ceiling: 8, rotate_repeats: 1, stop_early: false}
