"""Machine code, threads and memory: what it takes to run kernels."""
