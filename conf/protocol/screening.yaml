# Shows gross instability. At best provisional.
repeats: 10
