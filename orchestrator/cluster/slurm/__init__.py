"""A study as a Slurm job."""

from .allocation import head_address, requeueing, slurm_nodes
from .batch import inside_batch_job, submit_job

__all__ = ["head_address", "inside_batch_job", "requeueing", "slurm_nodes", "submit_job"]
