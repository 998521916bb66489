"""How well a fit meets its assumptions: influence, tests, inflation and Box-Cox."""
