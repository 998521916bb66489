"""The one path: learn the design, reduce each chunk to a triangle, merge, solve once."""
