"""Everything that goes back to the rows: residuals, influence, robust errors, checks."""
