"""`check` for a mixed model, at the level of its rows and at the level of its groups."""
