"""Moving between a padded grid [B, T, ...] and packed rows [N, ...] that skip the padding."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from pyromt.data.symbols import PAD

# Matrix libraries prepare a kernel for each new shape, so N is rounded up with filler rows.
_ROW_MULTIPLE = 64
_known: Any = WeakTensorKeyDictionary()


@dataclass(frozen=True)
class Layout:
    """Where the real tokens are. Filler rows and padded cells repeat some real token's values."""

    mask: Tensor  # [B, T]
    cell_of_row: Tensor  # [N]
    row_of_cell: Tensor  # [B * T]
    tokens: int

    @staticmethod
    def of(ids: Tensor) -> Layout:
        """The layout of padded ids. It is remembered, because finding it waits for the device."""
        version, layout = _known.get(ids, (None, None))
        if layout is not None and version == _version(ids):
            return layout
        mask = ids != PAD
        cells = mask.flatten().nonzero().squeeze(1)
        filler = -len(cells) % _ROW_MULTIPLE if len(cells) > 4 * _ROW_MULTIPLE else 0
        layout = Layout(
            mask,
            cell_of_row=F.pad(cells, (0, filler)),
            row_of_cell=(mask.flatten().cumsum(0) - 1).clamp(min=0),
            tokens=len(cells),
        )
        _known[ids] = (_version(ids), layout)
        return layout

    @property
    def positions(self) -> Tensor:
        return self.cell_of_row % self.mask.shape[1]

    @property
    def sentences(self) -> Tensor:
        return self.cell_of_row // self.mask.shape[1]

    def pack(self, grid: Tensor) -> Tensor:
        return _Pack.apply(grid, self)  # type: ignore

    def unpack(self, rows: Tensor) -> Tensor:
        """The caller must mask the padded cells: their gradient is dropped."""
        return _Unpack.apply(rows, self)  # type: ignore

    def _to_rows(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1).index_select(0, self.cell_of_row)

    def _to_grid(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self.row_of_cell).unflatten(0, self.mask.shape)


def move(ids: Tensor, device: torch.device | str) -> Tensor:
    """Sends ids to a device along with their layout, so that nothing need wait for it there."""
    moved = ids.to(device, non_blocking=ids.is_cpu)
    if moved is not ids:
        parts: dict[str, Any] = {
            name: part.to(device, non_blocking=ids.is_cpu) if isinstance(part, Tensor) else part
            for name, part in vars(Layout.of(ids)).items()
        }
        _known[moved] = (_version(moved), Layout(**parts))
    return moved


def _version(ids: Tensor) -> int:
    return 0 if ids.is_inference() else ids._version


class _Pack(torch.autograd.Function):
    """Packing and unpacking are each other's gradient, which is far cheaper than a scatter-add."""

    @staticmethod
    def forward(ctx: Any, grid: Tensor, layout: Layout) -> Tensor:
        ctx.layout = layout
        return layout._to_rows(grid)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        grid = ctx.layout._to_grid(grads[0])
        real = ctx.layout.mask.to(grid.dtype)
        return grid.mul_(real.view(*real.shape, *[1] * (grid.dim() - 2))), None


class _Unpack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layout: Layout) -> Tensor:
        ctx.layout = layout
        return layout._to_grid(rows)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        rows = ctx.layout._to_rows(grads[0])
        rows[ctx.layout.tokens :].zero_()
        return rows, None
