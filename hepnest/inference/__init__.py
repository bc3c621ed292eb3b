"""Tuning, combining, forecasting and reusing runs."""
