"""The store's format, and the reading of it. Nothing here writes to a store."""
