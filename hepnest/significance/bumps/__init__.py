"""The BumpHunter statistic (Choudalakis, arXiv:1101.0390): the least probable of all windows of bins."""
