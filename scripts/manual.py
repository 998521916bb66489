"""Run the examples of the README and the manual in a Jupyter kernel.

    python -m scripts.manual refresh [PAGE ...]   rewrite their output and pictures
    python -m scripts.manual notebooks FOLDER     write the tutorial as notebooks

A `python` block is followed by a `text` block of what it prints, and by the picture that it draws.
A `console` block holds `$ commands` and their output. The examples of a page share one kernel.
"""

import base64
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from traitlets.config import Config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?P<picture>\n!\[[^\n]*\]\((?P<path>[^)\n]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Rerun:
    text: str  # the page, with today's output
    pictures: dict[Path, bytes]


def rerun(page):
    text = page.read_text(encoding="utf-8")
    examples = list(EXAMPLE.finditer(text))
    cells = {example.start(): _cells(example) for example in examples}
    if examples:
        execute([cell for own in cells.values() for cell in own])
    pictures = {}

    def rewritten(example):
        own = cells[example.start()]
        drawn = [out.data["image/png"] for cell in own for out in cell.outputs if _is_picture(out)]
        if example["language"] == "console":
            lines = (
                f"$ {c}\n{_printed(cell)}" for c, cell in zip(_commands(example), own, strict=True)
            )
            return f"```console\n{''.join(lines)}```\n{example['picture'] or ''}"
        if len(drawn) != bool(example["picture"]):
            raise ValueError(f"This example drew {len(drawn)} pictures:\n{example[0]}")
        if drawn:
            pictures[page.parent / example["path"]] = base64.b64decode(drawn[0])
        output = f"\n```text\n{printed}```\n" if (printed := _printed(own[0])) else ""
        return f"```python\n{example['code']}```\n{output}{example['picture'] or ''}"

    return Rerun(EXAMPLE.sub(rewritten, text), pictures)


def notebook(page):
    text, cells, end = page.read_text(encoding="utf-8"), [], 0
    for example in EXAMPLE.finditer(text):
        cells += [new_markdown_cell(text[end : example.start()].strip()), *_cells(example)]
        end = example.end()
    cells.append(new_markdown_cell(text[end:].strip()))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=[c for c in cells if c.source], metadata={"kernelspec": kernel})


def _commands(example):
    return re.findall(r"^\$ (.*)", example["code"], re.MULTILINE)


def _cells(example):
    if example["language"] == "python":
        return [new_code_cell(example["code"].rstrip())]
    return [new_code_cell(f"%%sh --no-raise-error\n({c}) 2>&1") for c in _commands(example)]


def execute(cells):
    """In a scratch folder that has the example data where a clone has it."""
    environment = os.environ | {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    book = new_notebook()
    book.cells = cells
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder) / "examples")
        sockets = Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"})
        client = NotebookClient(
            book, timeout=120, allow_error_names=["LeastwiseError"], config=sockets
        )
        client.execute(cwd=folder, env=environment)


def _is_picture(output):
    return "image/png" in output.get("data", {})


def _printed(cell):
    parts = []
    for output in cell.outputs:
        if output.output_type == "error":
            parts.append(f"{output.ename}: {output.evalue}\n")
        elif output.get("name") == "stderr":  # warnings, without their place or a progress bar
            parts += re.findall(r"\w*Warning: .*\n", output.text)
        elif not _is_picture(output):
            parts.append(output.get("text") or output.data["text/plain"] + "\n")
    text = "\n".join(line.rstrip() for line in "".join(parts).splitlines()).strip("\n")
    return text and text + "\n"


def refresh(*pages):
    for page in map(Path, pages or PAGES):
        result = rerun(page)
        page.write_text(result.text, encoding="utf-8")
        for path, picture in result.pictures.items():
            path.write_bytes(picture)


def notebooks(folder):
    for page in (ROOT / "docs" / "tutorial").glob("*.md"):
        nbformat.write(notebook(page), Path(folder) / f"{page.stem}.ipynb")


if __name__ == "__main__":
    {"refresh": refresh, "notebooks": notebooks}[sys.argv[1]](*sys.argv[2:])
