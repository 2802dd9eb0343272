"""Byte codecs for the files of PaddlePaddle. They know NumPy arrays, and nothing of tensors."""
