"""Likelihoods with the nuisance parameters integrated out, their combination, and the tension between them."""
