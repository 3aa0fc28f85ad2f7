"""Turn the stored records into Markdown tables and figures."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks import NAMES, RESULTS, ROOT, find
from benchmarks._figures import save
from benchmarks._records import get_version, hardware, read, stored

_OWNERS = {"ours": "It ran", "rivals": "The rivals ran", "gpu-rivals": "RealMLP and TabM ran"}


def report(name: str, results: Path, docs: Path) -> None:
    """Write one benchmark's tables, and its figure if it has one."""
    benchmark, files = find(name), stored(results, name)
    command = f"`python -m benchmarks {name}`"
    if "ours" not in files:
        _write(name, [f"There are no records of {command} yet."], docs)
        return
    records = read(results, name)
    n_seeds = records["seed"].nunique()
    spread = f"Mean ± standard deviation over {n_seeds} seeds" if n_seeds > 1 else "One seed"
    machines = [f"{_OWNERS[part]} on {hardware(path)}." for part, path in files.items()]
    tables = filter(None, (table.markdown(records) for table in benchmark.TABLES))
    origin = f"{spread}, from {command} with skrobust {get_version(files['ours'])}."
    _write(name, [*tables, " ".join([origin, *machines])], docs)
    if hasattr(benchmark, "draw_figure"):
        save(benchmark.draw_figure(records), docs / "images" / f"{name}.png")


def _write(name: str, parts: list[str], docs: Path) -> None:
    origin = "<!-- Written by `python -m benchmarks.report`. -->"
    path = docs / "tables" / f"{name}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join([origin, *parts]) + "\n", encoding="utf-8")
    print(f"Wrote {path}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR", help="the records")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", metavar="DIR", help="output")
    given = parser.parse_args(arguments)
    if not given.results.is_dir():
        parser.error(f"There is no folder {given.results}. Run `python -m benchmarks` first.")
    for name in NAMES:
        try:
            report(name, given.results, given.docs)
        except ValueError as error:
            parser.error(str(error))


if __name__ == "__main__":
    main()
