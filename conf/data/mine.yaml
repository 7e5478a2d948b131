# Simulated geomagnetic walks in a mine. data.simulation.* shapes them.
builtin: mine
channels: [mag_x, mag_y, mag_z, grav_x, grav_y, grav_z, roll, pitch, yaw]
