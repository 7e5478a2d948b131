"""Faster ways to train the built-in LSTM and GRU: a compiled CPU kernel, and batched weights in PyTorch."""
