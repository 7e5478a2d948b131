"""From recordings to windows and splits."""
