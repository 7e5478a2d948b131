# Shoulder exercises recorded by a watch (Burns et al., arXiv 1802.01489), from the seglearn package.
builtin: watch
channels: [ax, ay, az, wx, wy, wz]
