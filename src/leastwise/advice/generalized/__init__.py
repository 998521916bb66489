"""`check` for a model whose response has a family, such as a logistic or Poisson regression."""
