"""Records an eager run as a graph, and runs the graph in its place."""
