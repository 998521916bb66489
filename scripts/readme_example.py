"""Run the README's Python examples, with nothing but leastwise installed."""

import re
from pathlib import Path

readme = Path("README.md").read_text(encoding="utf-8")
names = {}
for example in re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL):
    exec(example, names)
