# `vector`, with roll, pitch and yaw.
name: vector+attitude
