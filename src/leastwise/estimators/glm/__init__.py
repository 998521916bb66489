"""Generalized linear models: logistic, Poisson and the others of Nelder and Wedderburn (1972)."""
