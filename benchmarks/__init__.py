"""skrobust against its rivals: `python -m benchmarks`, then `python -m benchmarks.report`.

A benchmark is a module in the sub-package of the question that it answers. Each function named in
`PARTS` that it has takes the settings and yields records. `TABLES` says how to summarise them, and
`draw_figure(records)`, if it is there, returns a figure.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
GROUPS = {
    "dirty": ("real_tables", "curves", "small_curves", "shifts", "breakdown", "review"),
    "worst_case": ("noisy_curves", "simulators", "suggest", "losses", "combined"),
    "uncertainty": ("intervals", "band", "bounds"),
    "design": ("ablation", "distillation", "rates", "paper"),
    "speed": ("fit", "predict", "threads", "calls", "cuda"),
}
NAMES = {name: group for group, names in GROUPS.items() for name in names}
# The rivals' accuracy does not depend on skrobust, so it is run and stored apart. Times only
# compare within a run, so a speed benchmark has one part, which times the rivals too.
PARTS = {"ours": "run", "rivals": "run_rivals", "gpu-rivals": "run_gpu_rivals"}


def find(name: str) -> ModuleType:
    return import_module(f"benchmarks.{NAMES[name]}.{name}")
