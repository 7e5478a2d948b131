"""Arrays in, model and predictions out. Importing this package does not import torch."""
