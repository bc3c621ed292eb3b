"""Ways to draw a new point from the prior above a threshold, all behind `nested.Move`."""
