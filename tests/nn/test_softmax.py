import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.data.symbols import FIRST_OUTPUT
from pyromt.nn.softmax import shifted_log_probs, word_log_probs


def inputs(rows, vocabulary, dtype):
    states, table = (torch.randn(n, 4).to(dtype).requires_grad_() for n in (rows, vocabulary))
    return states, table, torch.randint(FIRST_OUTPUT, vocabulary, (rows,))


def test_the_gradient_equals_finite_differences():
    assert torch.autograd.gradcheck(word_log_probs, inputs(5, 9, torch.float64))


@pytest.mark.parametrize(
    ("rows", "vocabulary", "dtype", "tolerance"),
    [
        (7, 20, torch.float64, 1e-9),
        (140, 70_000, torch.float32, 1e-3),  # too many logits for one chunk
        (70, 50, torch.bfloat16, 0.03),
    ],
)
def test_it_equals_cross_entropy_over_the_real_words(rows, vocabulary, dtype, tolerance):
    states, table, words = inputs(rows, vocabulary, dtype)
    ours = word_log_probs(states, table, words)
    logits = states.to(ours.dtype) @ table[FIRST_OUTPUT:].to(ours.dtype).T
    plain = -F.cross_entropy(logits, words - FIRST_OUTPUT, reduction="none")
    upstream = torch.randn_like(plain)
    found, expected = (
        (x, *torch.autograd.grad(x, (states, table), upstream)) for x in (ours, plain)
    )
    for one, other in zip(found, expected, strict=True):
        assert_close(one, other, rtol=0, atol=tolerance * other.abs().max().item())


@pytest.mark.parametrize("scale", [1, 12], ids=["mild", "past float32's range"])
def test_shifts_give_the_softmax_of_the_sum_over_several_chunks(scale):
    table, words = torch.randn(5000, 8), torch.randint(FIRST_OUTPUT, 5000, (7, 3))
    states, shifts = scale * torch.randn(7, 3, 8), scale * torch.randn(7, 70, 8)
    logits = (states[:, None] + shifts[:, :, None]).double() @ table[FIRST_OUTPUT:].double().T
    index = (words - FIRST_OUTPUT)[:, None, :, None].expand(-1, 70, -1, -1)
    expected = logits.log_softmax(-1).gather(-1, index)[..., 0].float()
    assert_close(shifted_log_probs(states, shifts, table, words), expected, rtol=1e-5, atol=1e-3)
