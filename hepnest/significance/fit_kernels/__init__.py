"""The compiled half of `fitting.py`: the score of a trial, moves on a quadratic model, and the turn that joins them."""
