"""Faster ways to train the built-in LSTM: a compiled kernel for the CPU, and batched weights in PyTorch."""
