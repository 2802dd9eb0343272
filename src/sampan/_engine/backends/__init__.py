"""What runs a graph: NumPy, or kernels generated for this processor."""
