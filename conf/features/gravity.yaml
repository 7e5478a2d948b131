# The field's norm and its angle to gravity, which no rotation of the device changes.
name: gravity
