import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call
from torch.testing import assert_close

from pyromt.data.symbols import BOS, PAD, UNK
from pyromt.nn.layers import Dropout
from pyromt.nn.layout import Layout
from pyromt.nn.transformer import Network, Shape

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")

WIDTH = 8
SHAPE = Shape(layers=2, width=WIDTH, feed_forward=12, heads=2)


def sentences(count, longest):
    lengths = torch.randint(1, longest + 1, (count, 1))
    lengths[0] = longest
    return torch.randint(3, 20, (count, longest)).where(torch.arange(longest) < lengths, PAD)


def torch_weights(network):
    """The network's own tensors under nn.Transformer's names, so that gradients reach them."""
    weights = {}
    for side in "encoder", "decoder":
        norms = {f"{side}.norm": network.get_submodule(f"{side}_norm")}
        for index, layer in enumerate(network.get_submodule(side)):
            name, parts = f"{side}.layers.{index}", [layer.own, layer.feed_forward]
            weights[f"{name}.self_attn.in_proj_weight"] = layer.own.project_in.weight
            weights[f"{name}.self_attn.out_proj.weight"] = layer.own.project_out.weight
            weights[f"{name}.linear1.weight"] = layer.feed_forward.project_in.weight
            weights[f"{name}.linear2.weight"] = layer.feed_forward.project_out.weight
            if side == "decoder":
                parts.insert(1, layer.cross)
                joined = torch.cat([layer.cross.project_in.weight, layer.memory.weight])
                weights[f"{name}.multihead_attn.in_proj_weight"] = joined
                weights[f"{name}.multihead_attn.out_proj.weight"] = layer.cross.project_out.weight
            norms |= {f"{name}.norm{n}": part.norm for n, part in enumerate(parts, 1)}
        for name, norm in norms.items():
            weights |= {f"{name}.weight": norm.weight, f"{name}.bias": norm.bias}
    return weights


def padded_states(network, source, previous):
    def embed(ids):
        rates = 10_000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
        angles = torch.arange(ids.shape[1])[:, None] / rates
        return network.embedding.table[ids] * WIDTH**0.5 + torch.cat(
            [angles.sin(), angles.cos()], 1
        )

    plain = nn.Transformer(WIDTH, 2, 2, 2, 12, dropout=0.0, batch_first=True, norm_first=True)
    no_biases = {name: torch.zeros_like(p).double() for name, p in plain.named_parameters()}
    masks = {
        "tgt_mask": torch.ones(previous.shape[1], previous.shape[1]).triu(1).bool(),
        "src_key_padding_mask": source == PAD,
        "memory_key_padding_mask": source == PAD,
    }
    inputs = embed(source), embed(F.pad(previous[:, :-1], (1, 0), value=BOS))
    return functional_call(plain, no_biases | torch_weights(network), inputs, masks)


def packed_states(network, source, target):
    return Layout.of(target).unpack(network.decode(network.encode(source), target))[target != PAD]


@pytest.fixture
def network():
    network = Network(20, SHAPE).double()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # norms start as the identity
    return network


# Larger batches get filler rows, and attention changes its method with the length.
@pytest.mark.parametrize(("count", "longest"), [(3, 6), (45, 20), (2, 270)])
def test_it_equals_torchs_padded_transformer(count, longest, network):
    source, target = sentences(count, longest), sentences(count, longest + 1)
    ours = packed_states(network, source, target)
    plain = padded_states(network, source, target)[target != PAD]
    assert_close(ours, plain, rtol=1e-4, atol=1e-4)  # the sinusoids are float32
    parameters, upstream = list(network.parameters()), torch.randn_like(ours) / len(ours) ** 0.5
    grads = (torch.autograd.grad(states, parameters, upstream) for states in (ours, plain))
    assert_close(*grads, rtol=1e-4, atol=1e-4)


def test_word_dropout_hides_earlier_words_but_not_bos_and_only_in_training(network):
    source, target = sentences(3, 5), sentences(3, 6)
    network.word_dropout = 1.0
    for training, previous in (True, torch.full_like(target, UNK)), (False, target):
        ours = packed_states(network.train(training), source, target)
        plain = padded_states(network, source, previous)[target != PAD]
        assert_close(ours, plain, rtol=1e-4, atol=1e-4)


def test_dropout_keeps_the_mean_and_draws_independent_masks():
    dropout, ones = Dropout(0.3), torch.ones(500, 100)
    first, second = dropout(ones), dropout(ones, residual=ones) - 1
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert first.mean().item() == pytest.approx(1, abs=0.015)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.09, abs=0.01)
    assert_close(dropout.eval()(ones), ones)
