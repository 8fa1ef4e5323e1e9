"""Which GPU type a job will be given."""
