# The field in the world's frame: horizontal, vertical, azimuth and inclination.
name: world
