"""Evaluating a formula on data: its levels, contrasts, frozen statistics and model columns."""
