"""Why jobs wait on a GPU or HPC cluster, and what a change would gain."""
