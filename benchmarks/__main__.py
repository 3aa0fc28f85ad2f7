"""Run benchmarks, and write a CSV file of records for each of their parts."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks import GROUPS, PARTS, RESULTS, ROOT
from benchmarks._measure import Settings
from benchmarks._real import read_tables
from benchmarks._runner import run, select


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    groups = "; ".join(f"{group} ({', '.join(names)})" for group, names in GROUPS.items())
    add("names", nargs="*", metavar="NAME", help=f"groups or single benchmarks: {groups}")
    add("--only", choices=PARTS, help="run one part, and keep the records of the others")
    add("--quick", action="store_true", help="only check that they run, on tiny inputs")
    add("--seeds", type=int, metavar="N", help="repeats (default: each benchmark's own, 1 to 3)")
    add("--jobs", type=int, default=1, metavar="N", help="processes, where models are compared")
    add("--data", type=Path, metavar="DIR", help="CSVs, target last, for real_tables and shifts")
    add(
        "--results",
        type=Path,
        metavar="DIR",
        help="default: benchmarks/results, or build/results with --quick or --data",
    )
    given = parser.parse_args(arguments)
    try:
        names = select(given.names)
        tables = read_tables(given.data) if given.data else None
        settings = Settings(given.quick, given.seeds, given.jobs, tables)
    except ValueError as error:
        parser.error(str(error))
    # Neither a smoke test nor other data should replace the committed results.
    folder = given.results or (ROOT / "build" / "results" if given.quick or tables else RESULTS)
    for name in names:
        for part in [given.only] if given.only else PARTS:
            run(name, part, settings, folder)


if __name__ == "__main__":
    main()
