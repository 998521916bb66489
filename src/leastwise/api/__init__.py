"""What users import: the fitting functions, the models that they return, and functions of data."""
