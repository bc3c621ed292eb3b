"""Keeping runs by model and data set, and importing those of other samplers."""
