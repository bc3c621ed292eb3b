"""Compiled moves under a ceiling on the action, for a pack of walkers at once."""
