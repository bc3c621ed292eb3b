"""Spectra from files: a reader for each format gives named columns, and their names say what they hold."""
