"""Runs a benchmark on one thread."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from benchmarks import GROUPS, NAMES, PARTS, find
from benchmarks._measure import Settings
from benchmarks._records import Recorder


def select(names: Sequence[str]) -> list[str]:
    """Return the benchmarks that `names` ask for, singly or by group. None is all."""
    chosen = [name for given in names or GROUPS for name in GROUPS.get(given, [given])]
    for name in chosen:
        if name not in NAMES:
            known = ", ".join([*GROUPS, *NAMES])
            raise ValueError(f"There is no benchmark {name!r}. Choose from {known}.")
    return list(dict.fromkeys(chosen))


@contextmanager
def limited_to(n_threads: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        with threadpool_limits(n_threads):
            yield
    finally:
        torch.set_num_threads(earlier)


def run(name: str, part: str, settings: Settings, folder: Path) -> None:
    """Run a part of a benchmark, if it has that part, and replace the part's records."""
    benchmark = find(name)
    if not hasattr(benchmark, PARTS[part]):
        return
    on_gpu = part == "gpu-rivals" or getattr(benchmark, "NEEDS_GPU", False)
    if on_gpu and not torch.cuda.is_available():
        print(f"Skipped {name} ({part}), which needs a GPU", flush=True)
        return
    start, recorder = time.perf_counter(), Recorder(folder, name, part, on_gpu)
    with limited_to(1):
        for record in getattr(benchmark, PARTS[part])(settings):
            recorder.add(record)
    print(f"Wrote {recorder.path} in {time.perf_counter() - start:.0f} s", flush=True)
