"""The formula language as syntax: parsing and the algebra of terms. No data."""
