"""From a graph of ops to groups of them that each become one kernel."""
