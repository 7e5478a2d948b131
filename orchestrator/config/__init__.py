"""Hydra's groups, a user's file and overrides, composed into one typed and checked config."""
