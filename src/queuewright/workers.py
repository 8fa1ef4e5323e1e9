"""How many cores to use."""

import os


def default_workers() -> int:
    """Every core of a batch allocation, and elsewhere two, since login nodes are shared."""
    in_allocation = "SLURM_JOB_ID" in os.environ or "PBS_JOBID" in os.environ
    return len(os.sched_getaffinity(0)) if in_allocation else 2
