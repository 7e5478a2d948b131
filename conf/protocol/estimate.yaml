# Estimates the 5% quantile. At best provisional.
repeats: 30
