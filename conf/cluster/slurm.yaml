# Submits a batch job that starts a private Ray across its machines. See the cluster.slurm keys.
name: slurm
