name: cnn
hidden: 32
layers: 2
dropout: 0.0
kernel: 5
