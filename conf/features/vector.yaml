# The magnetic field in the device's frame.
name: vector
