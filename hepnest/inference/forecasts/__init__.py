"""The chance that a planned experiment reaches a Bayes factor."""
