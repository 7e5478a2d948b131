# The channels as recorded.
name: raw
