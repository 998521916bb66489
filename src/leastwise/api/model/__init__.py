"""The methods of a fitted model, with a file for each topic. `LinearModel` joins them."""
