"""`hepnest.sample`: the evidence and posterior of a user's likelihood, and all that is read from a run."""
