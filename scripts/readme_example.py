"""Run the README's Python examples, outside the clone and with only leastwise installed."""

import contextlib
import re
import tempfile
from pathlib import Path

readme = Path("README.md").read_text(encoding="utf-8")
names = {}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for example in re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL):
        exec(example, names)
