"""Getting the best from the machine: device, number format, allocator and random state."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch

from pyromt.errors import UserError

_MOST_WORKERS = 8  # beyond this they queue for the interpreter
one_at_a_time = threading.Lock()
"""For jobs side by side: Pyro's handlers and torch's random state belong to the whole process."""


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", "cuda", *cards] if cards else ["cpu"]
    if str(name) not in present:
        raise UserError(f"--device {name} is not on this machine. Use {' or '.join(present)}.")
    return torch.device(name)


@cache
def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """Stops glibc handing large blocks back, only to fault them in again at the next step.

    It changes the whole process, so the command line calls it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(arena_max, 1)
        libc.mallopt(trim_threshold, 2**31 - 1)


def batch_budget(device: torch.device, on_cpu: int) -> int:
    """A CPU is quickest on what fits its cache, a GPU on much more."""
    return on_cpu if device.type == "cpu" else 16 * on_cpu


def workers(device: torch.device) -> int:
    """The jobs that `side_by_side` runs at once."""
    return min(torch.get_num_threads(), _MOST_WORKERS) if device.type == "cpu" else 1


def side_by_side[T, U](work: Callable[[T], U], jobs: Sequence[T], device: torch.device) -> list[U]:
    """`work` on each job. A CPU's cores get more done with a job each than by sharing every op."""
    threads, count = torch.get_num_threads(), min(workers(device), len(jobs))
    if count < 2:
        return [work(job) for job in jobs]
    try:
        with ThreadPoolExecutor(count, "", torch.set_num_threads, (threads // count,)) as pool:
            return list(pool.map(work, jobs))
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Runs a block from a seed and puts the caller's random state back. None does neither."""
    cards = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cards, enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
            for card in cards:
                with torch.cuda.device(card):
                    torch.cuda.manual_seed(seed)
        yield


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    card = {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"cpu": torch.get_rng_state(), **card}


def set_random_state(state: dict[str, torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)
