name: naive_bayes
statistics: full
