name: mlp
hidden: 32
layers: 1
dropout: 0.0
