"""What every estimator shares: a problem, a fit, and the passes over the rows."""
