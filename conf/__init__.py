"""Hydra's config groups and the ready examples."""
