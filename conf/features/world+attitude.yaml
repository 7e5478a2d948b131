# `world`, with roll, pitch and yaw.
name: world+attitude
