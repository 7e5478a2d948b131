name: svm
statistics: full
c: 1.0
