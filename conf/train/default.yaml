lr: 0.01
batch_size: 128
max_epochs: 400
patience: 10
schedule: static
optimiser: adam
