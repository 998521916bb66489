"""The syntax of the formula language: parsing and the algebra of terms. It reads no data."""
