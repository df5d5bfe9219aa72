"""The processes that train one run together, as torchrun starts them."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pyromt.errors import UserError
from pyromt.hardware import choose_device

# The others wait while the leader prepares the text or validates. A dead one is noticed at once.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Team:
    """By default, this process alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> Team:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            cards = torch.cuda.is_available() and dist.is_nccl_available()
            dist.init_process_group("cpu:gloo,cuda:nccl" if cards else "gloo", timeout=_PATIENCE)
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def device(self, name: str) -> torch.device:
        """In a team, each process has a card of its own."""
        device = choose_device(name)
        if self.size == 1 or device.type == "cpu":
            return device
        local, cards = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
        if device.index is not None or local >= cards:
            raise UserError(
                f"Each process needs its own GPU, and there are {cards}. Use --device cuda with at "
                f"most --nproc-per-node {cards}, and choose cards with CUDA_VISIBLE_DEVICES."
            )
        torch.cuda.set_device(local)
        return torch.device("cuda", local)

    def sum(self, own: Tensor) -> Tensor:
        if self.size == 1:
            return own
        total = own.clone(memory_format=torch.contiguous_format)
        with _together():
            dist.all_reduce(total)
        return total

    def any(self, own: bool) -> bool:
        return own if self.size == 1 else bool(self.sum(torch.tensor(int(own), device="cpu")))

    def leaders(self, own: Any = None) -> Any:
        """What the leader passes, once it does. If that is nothing, the others end quietly."""
        values = [own]
        if self.size > 1:
            with _together():
                dist.broadcast_object_list(values, device=torch.device("cpu"))
        if values[0] is None and not self.leads:
            raise SystemExit  # not as a failure, or torchrun would kill the leader before it speaks
        return values[0]

    @contextmanager
    def dismissed_on(self, stop: type[BaseException]) -> Iterator[None]:
        """For the leader, where such a stop finds the others waiting in `leaders`."""
        try:
            yield
        except stop:
            with suppress(UserError):  # they have gone already
                self.leaders(None)
            raise

    def copy_leaders(self, own: Tensor) -> None:
        """Overwrites each process's tensor with the leader's."""
        if self.size > 1:
            with _together():
                dist.broadcast(own, 0)


ALONE = Team()


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(
            "Another process of this job has stopped. Any checkpoint is intact, and --resume "
            f"continues from it. ({str(error).splitlines()[0]})"
        ) from None
