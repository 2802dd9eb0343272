"""Seeded random programs, each of which must give the same values however it is run."""
