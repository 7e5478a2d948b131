# `gravity`, with roll, pitch and yaw.
name: gravity+attitude
