"""Small p-values, bump hunts, resonance searches and limits."""
