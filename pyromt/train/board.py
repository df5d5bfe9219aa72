"""A run's records, for TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from pyromt.errors import UserError
from pyromt.systems.system import Metrics


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise UserError("--tensorboard needs the package: pip install tensorboard.")


class Board:
    def __init__(self, run: Path) -> None:
        self.folder = run / "tensorboard"

    @contextmanager
    def open(self, step: int) -> Iterator[None]:
        """Hides whatever a killed run wrote after its checkpoint at `step`."""
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(self.folder, purge_step=step + 1, flush_secs=10) as self._writer:
            yield

    def add(self, split: str, step: int, values: Metrics) -> None:
        for name, value in values.items():
            if isinstance(value, int | float):
                self._writer.add_scalar(f"{split}/{name}", value, step)
