name: forest
statistics: full
trees: 100
