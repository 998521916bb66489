"""Tools for a course: solutions worked by the textbook formulas, and R's random numbers."""
