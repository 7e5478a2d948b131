"""The writing of the store. Only a driver does it, and only one at a time."""
