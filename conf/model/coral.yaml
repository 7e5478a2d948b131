name: coral
hidden: 32
layers: 1
dropout: 0.0
group: subject
penalty: 1.0
