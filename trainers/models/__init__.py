"""The built-in models, and the making of users' own."""
