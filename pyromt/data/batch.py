"""Sentences as padded ids."""

import zlib
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pyromt.data.context import Context
from pyromt.data.symbols import PAD
from pyromt.errors import UserError
from pyromt.nn.layout import Layout, move


@dataclass(frozen=True)
class Batch:
    """Ids are [B, T]: a sentence, EOS, then padding. A model generates the target if it is None."""

    source: Tensor
    target: Tensor | None = None
    monolingual: dict[str, Tensor] = field(default_factory=dict)
    """Unpaired sentences, under "source" or "target"."""
    context: Context | None = None
    """The sentences around these. Without it, each is a document of its own."""

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Tensor) -> Batch:
        return Batch(self.source[rows], None if self.target is None else self.target[rows])

    @property
    def last_side(self) -> Tensor:
        """The target, or the source if there is no target."""
        return self.source if self.target is None else self.target

    @property
    def tokens(self) -> int:
        """The real tokens of the last side."""
        return Layout.of(self.last_side).tokens

    @property
    def pair(self) -> tuple[Tensor, Tensor]:
        """Source and target, for a guide or a score, which cannot do without the target."""
        if self.target is None:
            raise UserError(
                "A guide reads the target, and this batch has none. To draw translations given "
                "the guide's z, keep the target and wrap the model in poutine.uncondition."
            )
        return self.source, self.target

    def seeds(self) -> list[int]:
        """A number for each line that depends on its text alone."""
        sides = [self.source] if self.target is None else [self.source, self.target]
        return [zlib.crc32(row[row != PAD].tobytes()) for row in torch.cat(sides, 1).cpu().numpy()]

    def without_target(self) -> Batch:
        return Batch(self.source, context=self.context)

    def to(self, device: torch.device | str) -> Batch:
        return replace(
            self,
            source=move(self.source, device),
            target=None if self.target is None else move(self.target, device),
            monolingual={side: move(ids, device) for side, ids in self.monolingual.items()},
        )
