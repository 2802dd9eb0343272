"""Element types, tensors, ops, graphs and `apply()`, the one way to run an op."""
