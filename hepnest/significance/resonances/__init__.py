"""Searches for a resonance by the profile likelihood ratio."""
