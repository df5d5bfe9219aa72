"""The softmax over the vocabulary, fused with the output projection."""

from typing import Any

import torch
from torch import Tensor

from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.nn.attention import HIDDEN

_SAFE_IN_FLOAT32 = 1e-25


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def word_logits(states: Tensor, table: Tensor) -> Tensor:
    logits = states.contiguous() @ table.T  # or torch copies the table for each sentence
    logits[..., :FIRST_OUTPUT].fill_(HIDDEN)
    return logits


def word_log_probs(states: Tensor, table: Tensor, words: Tensor) -> Tensor:
    """log softmax(states @ table.T)[words] for packed states [N, D]."""
    needs_grad = torch.is_grad_enabled() and (states.requires_grad or table.requires_grad)
    return _WordLogProbs.apply(states, table, words, needs_grad)  # type: ignore


def shifted_log_probs(states: Tensor, shifts: Tensor, table: Tensor, words: Tensor) -> Tensor:
    """The same for states [B, T, D] plus each of `shifts` [B, draws, D], as [B, draws, T].

    Logits are a word's part plus a draw's, so one product gives every pair's normaliser.
    """
    rows = (2**20 if states.is_cpu else 2**27) // len(table)  # to fit a CPU's cache
    count, found = max(1, rows // max(states.shape[1], shifts.shape[1])), []
    for *parts, ids in zip(*(each.split(count) for each in (states, shifts, words)), strict=True):
        of_word, of_draw = (at_least_float32(word_logits(x, table)).log_softmax(-1) for x in parts)
        word_part = of_word.gather(2, ids[..., None]).mT
        draw_part = of_draw.gather(2, ids[:, None].expand(-1, shifts.shape[1], -1))
        found.append(word_part + draw_part - _log_products(of_draw, of_word))
    return torch.cat(found)


def _log_products(left: Tensor, right: Tensor) -> Tensor:
    """Float32 underflows where the two favour different words. A GPU would wait to find out."""
    if left.is_cpu and (products := left.exp() @ right.exp().mT).min() > _SAFE_IN_FLOAT32:
        return products.log()
    return (left.double().exp() @ right.double().exp().mT).log().to(left.dtype)


class _WordLogProbs(torch.autograd.Function):
    """Works through cache-sized chunks of rows, keeping only softmax - onehot for the gradient."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, table: Tensor, words: Tensor, needs_grad: bool) -> Tensor:
        ctx.rows = max(64, (2**23 if states.is_cpu else 2**28) // len(table) // 64 * 64)
        picked, errors = [], []
        for chunk, labels in zip(states.split(ctx.rows), words.split(ctx.rows), strict=True):
            logits = word_logits(chunk, table)
            # Indexed, because a bfloat16 scatter_ copies the whole chunk to float32 and back.
            index = (torch.arange(len(labels), device=labels.device), labels)
            behind_best = at_least_float32(logits[index]) - logits.amax(1)
            # One pass of exponentials, in place. The best word's probability cannot underflow.
            probabilities = torch.softmax(logits, 1, out=logits)
            picked.append(behind_best + at_least_float32(probabilities.amax(1)).log())
            if needs_grad:
                errors.append(probabilities.index_put_(index, picked[-1].expm1().to(logits.dtype)))
        ctx.save_for_backward(states, table, *errors)
        return torch.cat(picked)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore
        states, table, *errors = ctx.saved_tensors
        weights = -grads[0][:, None]
        weighted = (states * weights).to(states.dtype).split(ctx.rows)
        table_grad = at_least_float32(errors[0].T @ weighted[0])
        for error, chunk in zip(errors[1:], weighted[1:], strict=True):
            table_grad += error.T @ chunk
        states_grad = torch.cat([error @ table for error in errors]) * weights
        return states_grad, table_grad, None, None
