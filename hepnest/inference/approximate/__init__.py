"""Approximate Bayesian computation, for models that can only be simulated."""
