# For a first look.
max_epochs: 30
patience: 5
