"""Generator tuning and effective-theory fits: a surrogate of histograms, and its likelihood for measured ones."""
