# Optuna's tree-structured Parzen estimator, which learns from the selection scores.
method: tpe
