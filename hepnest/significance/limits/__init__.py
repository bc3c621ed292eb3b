"""What an experiment excludes, and what it could discover: CLs limits and expected significances."""
