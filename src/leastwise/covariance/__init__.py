"""The covariances of the coefficients that `vcov=` can ask for, with a file for each kind.

All of them work in a fit's coordinates. With the bread (XᵀWX)⁻¹ = L Lᵀ, a combination c of the
coefficients has the coordinates c L, and every covariance is L M Lᵀ for some meat M.
"""
