"""The Bayes factor for a resonance, over a background of unknown form."""
