# @package _global_
# Tables 6-9 of "Conformal Prediction in Multi-User Settings: An Evaluation":
#     trueshift conformal example=wisdm data.path=wisdm_features.parquet
# The data are not shipped. They are the ready-made features of WISDM's activity prediction data set v1.1
# (Kwapisz, Weiss and Moore 2010, http://www.cis.fordham.edu/wisdm/), a row for ten seconds, with the
# columns `subject` and `label`. docs/methods/conformal.md says how to make the table.
defaults:
  - override /model: forest

data:
  channels: ["X[0-9]", "Y[0-9]", "Z[0-9]", YAVG, ZAVG, "?ABSOLDEV", "?STANDDEV", RESULTANT]
window:
  length: 1
model:
  trees: 50
train:
  normalisation: minmax
search:
  space:
    model.name: [naive_bayes, forest, svm, knn]
