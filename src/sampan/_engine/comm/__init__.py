"""Many processes: joining a job, watching over it, and the collectives that MPI carries."""
