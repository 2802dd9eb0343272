"""Inference models in files. A file spells its ops as Paddle does, and holds no variables for offsets."""
