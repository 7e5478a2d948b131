name: groupdro
hidden: 32
layers: 1
dropout: 0.0
group: subject
eta: 0.01
