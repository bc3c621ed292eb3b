"""HistFactory workspaces. pyhf parses and validates them, and the model and its fits are compiled here."""
