"""Partition functions of lattice models, at every coupling from one run."""
