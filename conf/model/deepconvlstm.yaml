name: deepconvlstm
hidden: 128
layers: 2
dropout: 0.5
kernel: 5
filters: 64
