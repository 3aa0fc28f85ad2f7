"""Run a worked example, or redraw the output and the pictures that the manual shows.

The code of a page is its `python` blocks, which run in order. A `text` block right after one holds
what it prints. In a worked example, an image right after those holds what it draws.
"""

import argparse
import io
import re
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
README = DOCS.parent / "README.md"
EXAMPLES = {page.stem: page for page in sorted(DOCS.glob("examples/*.md"))}
PAGES = sorted(DOCS.glob("*.md"))
STEP = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<image>[^)]*)\)\n)?",
    re.DOTALL | re.MULTILINE,
)


def steps(page: Path) -> list[re.Match[str]]:
    """Return each block of code in `page`, with the output and the image that follow it."""
    return list(STEP.finditer(page.read_text("utf-8")))


def run(page: Path, pictures: Path | None = None) -> tuple[dict[str, Any], str]:
    """Run the code of `page`, and save its images under `pictures` if that is given.

    Return the names that the code defined, and the text of the page with fresh output.
    """
    names: dict[str, Any] = {"__name__": page.stem}

    def refresh(step: re.Match[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            _execute(page, step, names)
        if pictures and step["image"]:
            if not plt.get_fignums():
                raise ValueError(f"The code before {step['image']} in {page.name} draws nothing.")
            (path := pictures / step["image"]).parent.mkdir(parents=True, exist_ok=True)
            plt.savefig(path, dpi=130, bbox_inches="tight")
        plt.close("all")
        if step["output"] is None:
            return step[0]
        before = step.string[step.start() : step.start("output")]
        return before + printed.getvalue() + step.string[step.end("output") : step.end()]

    with TemporaryDirectory() as scratch, chdir(scratch):
        return names, STEP.sub(refresh, page.read_text("utf-8"))


def redraw() -> None:
    """Rewrite the output and the examples' pictures, and copy the first step to the README."""
    plt.switch_backend("agg")
    for page in [*EXAMPLES.values(), *PAGES]:
        if any(step["output"] is not None for step in steps(page)):
            pictures = page.parent if page in EXAMPLES.values() else None
            page.write_text(run(page, pictures)[1], "utf-8")
            print(f"Redrew {page.relative_to(DOCS.parent)}")
    opening = steps(EXAMPLES["cleaning"])[0][0]
    README.write_text(STEP.sub(lambda _: opening, README.read_text("utf-8"), count=1), "utf-8")


def show(page: Path) -> None:
    """Run the code of `page`, and open its pictures."""
    names: dict[str, Any] = {}
    with TemporaryDirectory() as scratch, chdir(scratch):
        for step in steps(page):
            _execute(page, step, names)
    if plt.gcf().canvas.required_interactive_framework:
        plt.show()


def _execute(page: Path, step: re.Match[str], names: dict[str, Any]) -> None:
    # The blank lines make a traceback point to the right line of the page.
    padding = "\n" * step.string.count("\n", 0, step.start("code"))
    try:
        exec(compile(padding + step["code"], str(page), "exec"), names)
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":  # The only package that has no build for Python 3.15
            raise
        print(f"Skipped a step of {page.name}: it needs onnxruntime, which is not installed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m docs.run", description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("example", nargs="?", choices=EXAMPLES, help="the worked example to run")
    task.add_argument("--redraw", action="store_true", help="rewrite the output and the pictures")
    arguments = parser.parse_args()
    if arguments.redraw:
        redraw()
    else:
        show(EXAMPLES[arguments.example])
