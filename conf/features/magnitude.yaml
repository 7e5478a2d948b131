# The norm of the magnetic field: the negative control.
name: magnitude
