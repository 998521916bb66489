"""How well a fit meets its assumptions: influence, tests, variance inflation and Box-Cox."""
