"""The CUDA back end. Planning needs no device: only the thin modules that call CuPy and its libraries do."""
