"""Multi-head attention. Masks are added to the scores: 0 to attend, HIDDEN not to."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# Finite, because a row of -inf gives NaN.
HIDDEN = -1e9
# cuDNN's kernel is left out: it plans afresh for every new sentence length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.where(mask, 0.0, HIDDEN).to(dtype)


def split_heads(grid: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[B, T, parts * D] to `parts` tensors of [B, H, T, D / H]."""
    return tuple(part.transpose(1, 2) for part in grid.unflatten(2, (parts, heads, -1)).unbind(2))


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Takes [B, H, T, D / H] and gives [B, T, D]."""
    if queries.is_cpu and queries.shape[2] <= 256:
        # At sentence lengths, plain products beat the CPU's fused kernel several times over.
        scores = queries.contiguous() @ keys.contiguous().mT
        scores = torch.add(bias, scores, alpha=queries.shape[-1] ** -0.5)
        mixed = _softmax(scores) @ values
    else:
        with sdpa_kernel(_KERNELS):
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias)
    return mixed.transpose(1, 2).flatten(2)


def _softmax(scores: Tensor) -> Tensor:
    """Over the keys. The CPU kernel handles the end of each row one number at a time."""
    if scores.shape[-1] < 16:
        return scores.movedim(-1, 0).softmax(0).movedim(0, -1)
    return scores.softmax(-1, torch.promote_types(scores.dtype, torch.float32)).to(scores.dtype)
