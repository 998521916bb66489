"""Restricted maximum likelihood, for any model of the errors' covariance σ² V(θ)."""
