# `magnitude`, with roll, pitch and yaw.
name: magnitude+attitude
