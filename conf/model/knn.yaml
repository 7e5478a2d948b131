name: knn
statistics: full
neighbours: 3
