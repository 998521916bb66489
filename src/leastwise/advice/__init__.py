"""What is wrong with a model, in plain words, and what to try."""
