# Trains in this process, one run at a time and without Ray, so that breakpoints work.
name: debug
