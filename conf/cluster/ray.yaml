# Joins the running Ray cluster at cluster.address, or else at RAY_ADDRESS.
name: ray
