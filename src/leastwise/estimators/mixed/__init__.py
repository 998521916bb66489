"""Linear mixed models: y = Xβ + Zb + ε, with random effects b for the levels of some groupings.

For each level of a grouping, its q effects have the covariance σ² G = σ² Λ Λᵀ. So the weighted
errors Zb + ε have the covariance σ² V, where V = I + Z G Zᵀ. An array with a small matrix for each
level has the levels along its last axis.
"""
