"""Reverse-mode differentiation of any order, from the ops' own rules."""
