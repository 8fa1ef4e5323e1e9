"""A real, private Slurm with accounting and fake GPUs, for tests and benchmarks."""
