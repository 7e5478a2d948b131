# Your own recordings: set data.path and data.channels.
builtin: null
