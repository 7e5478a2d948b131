# The fewest repeats that bound the 5% quantile, and so can pass.
repeats: 59
