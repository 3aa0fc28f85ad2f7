"""The stored records: for each part of a benchmark a CSV file, and a JSON file on the machine.

No file is shared between benchmarks, so several processes can each run their own.
"""

import csv
import json
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import pandas as pd
import torch

import skrobust
from benchmarks import PARTS
from benchmarks._measure import Record

_COMMON = ("numpy", "pandas", "scikit-learn", "scipy", "skorch", "torch")
_RIVALS = ("botorch", "catboost", "cleanlab", "mapie", "pytabkit", "smt")


class Recorder:
    """Writes after each record, so that a stopped run keeps its rows."""

    def __init__(self, folder: Path, name: str, part: str, on_gpu: bool) -> None:
        self.path, self.environment = folder / part / f"{name}.csv", _environment(on_gpu)
        self.records: list[Record] = []

    def add(self, record: Record) -> None:
        record = {k: f"{v:.5g}" if isinstance(v, float) else v for k, v in record.items()}
        print(self.path.stem, *(f"{key}={value}" for key, value in record.items()), flush=True)
        if not self.records:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.with_suffix(".json").write_text(json.dumps(self.environment) + "\n")
        self.records.append(record)
        fields = list(dict.fromkeys(key for record in self.records for key in record))
        unfinished = self.path.with_suffix(".part")
        with unfinished.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, fields, lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.records)
        unfinished.replace(self.path)


def stored(folder: Path, name: str) -> dict[str, Path]:
    """Return the CSV file of each part that has one."""
    return {part: path for part in PARTS if (path := folder / part / f"{name}.csv").exists()}


def read(folder: Path, name: str) -> pd.DataFrame:
    """Return the records of all parts, for the seeds that every part has."""
    parts = [pd.read_csv(path, dtype={"data": str}) for path in stored(folder, name).values()]
    records = pd.concat(parts, ignore_index=True)
    records = records[records["seed"] <= min(part["seed"].max() for part in parts)]
    if "checksum" in records:
        counts = records.groupby(["data", "corruption", "seed"])["checksum"].nunique()
        if counts.max() > 1:
            raise ValueError(
                f"The parts of {name} were run on different data, as for {counts.idxmax()}. "
                "Run them all again."
            )
    return records


def hardware(path: Path) -> str:
    """Name what the records of a CSV file ran on."""
    environment = json.loads(path.with_suffix(".json").read_text())
    return environment["processor"] + (
        f" with {environment['gpu']}" if "gpu" in environment else ""
    )


def get_version(path: Path) -> str:
    """Return the release of skrobust that the records of a CSV file measured."""
    return json.loads(path.with_suffix(".json").read_text())["skrobust"]


def _environment(on_gpu: bool) -> dict[str, object]:
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "processor": model[1] if model else platform.processor(),
        **({"gpu": torch.cuda.get_device_name()} if on_gpu else {}),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "skrobust": skrobust.__version__,
        **{name: installed[name] for name in _COMMON + _RIVALS if name in installed},
    }
