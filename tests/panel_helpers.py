"""The panel that oracle/designs.R made, with R's answers for it."""

import json
from pathlib import Path

import polars as pl

ORACLE = Path(__file__).parent / "oracle"
PANEL_FILE = ORACLE / "designs.csv"
PANEL = pl.read_csv(PANEL_FILE, null_values="NA")
R = json.loads((ORACLE / "designs.json").read_text(encoding="utf-8"))
