"""Borrows the state that a process shares: its thread pools and torch's global generators.

Small linear algebra runs on one thread. More make it no faster and often several times slower. They
also change the rounding, which training amplifies, so a search would score differently for each
`n_jobs`.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from threadpoolctl import OpenBLASController, get_cached_controller

_generator_lock = threading.RLock()


class _Pools:
    """Holds BLAS to one thread from the first fit that starts until the last that overlaps it ends.

    A fit that starts second cannot ask what to restore: it would be told the first one's limit.
    """

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), list[int]()
        self.first_limit: Any = None
        self.torch_threads = 1

    @contextmanager
    def hold(self) -> Iterator[int]:
        """Yield the number of threads that torch should have afterwards, in the calling thread."""
        thread = threading.get_ident()
        with self.lock:
            n_threads = torch.get_num_threads()
            with _control_openblas():
                limit = get_cached_controller().select(user_api="blas").limit(limits=1)
            if not self.holders:
                self.first_limit, self.torch_threads = limit, n_threads
            elif thread not in self.holders:
                n_threads = self.torch_threads
            self.holders.append(thread)
        try:
            yield n_threads
        finally:
            with self.lock:
                self.holders.remove(thread)
                if not self.holders:
                    with _control_openblas():
                        self.first_limit.restore_original_limits()


@contextmanager
def _control_openblas() -> Iterator[None]:
    """Let the calling thread set OpenBLAS's limit, and any thread afterwards.

    threadpoolctl ignores every thread but the first that has set one.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


_pools = _Pools()


@contextmanager
def one_thread(blas_only: bool = False) -> Iterator[None]:
    """Limit BLAS, and unless `blas_only` torch and OpenMP too, and restore them afterwards."""
    with _pools.hold() as n_threads:
        try:
            with (
                get_cached_controller()
                .select(user_api="openmp")
                .limit(limits=None if blas_only else 1)
            ):
                torch.set_num_threads(n_threads if blas_only else 1)
                yield
        finally:
            torch.set_num_threads(n_threads)


@contextmanager
def own_generators(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch's global generators on the host and on `device`, and restore them afterwards.

    A user's module draws its weights and its dropout from them, so other threads wait their turn.
    """
    gpus = [] if device == "cpu" else [torch.device(device)]
    with _generator_lock, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
