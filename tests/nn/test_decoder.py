import pytest
import torch
from torch.testing import assert_close

from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.nn.attentional import AttentionalRNN
from pyromt.nn.language import LanguageNetwork
from pyromt.nn.layers import Embedding
from pyromt.nn.layout import Layout
from pyromt.nn.transformer import Network, Shape
from pyromt.systems.generators import SentenceGenerator, TranslationGenerator

SOURCE = torch.tensor([[4, 9, 6, EOS], [7, EOS, PAD, PAD], [5, 8, EOS, PAD]])


@pytest.fixture(params=["output", "state", "inputs"])
def entry(request):
    return request.param


@pytest.fixture(params=["transformer", "rnn", "language"])
def generator(request, entry):
    """A generator of any kind, as a function of sources and z."""
    if request.param == "language":
        sentence = SentenceGenerator(LanguageNetwork(Embedding(12, 8), 2), 30, entry, 3)
        return lambda _, z: sentence.double().eval()(z)
    rnn = request.param == "rnn"
    network = AttentionalRNN(12, 2, 8) if rnn else Network(12, Shape(2, 8, 16, 2))
    return TranslationGenerator(network, entry, 3).double().eval()


def test_draws_of_z_score_together_as_they_do_alone(generator):
    z, target = 9 * torch.randn(2, 2, 3, 3).double(), SOURCE.flip(0)
    alone = torch.stack([generator(SOURCE, draw).log_prob(target) for draw in z.flatten(0, 1)])
    assert_close(generator(SOURCE, z).log_prob(target), alone.view(2, 2, 3))
    assert (alone[0] - alone[1]).abs().min() > 1e-6


def test_each_sample_is_drawn_from_its_own_source_and_z(generator):
    distribution = generator(SOURCE, 9 * torch.randn(2, 3, 3).double()).expand((4, 2, 3))
    drawn = distribution.draw(max_pieces=5)
    scores = distribution.log_prob(drawn.ids.transpose(0, 1).unflatten(0, (4, 2)))
    assert_close(scores.flatten(0, 1).T.float(), drawn.log_probs)


def test_the_rnns_decoder_is_an_lstm_fed_by_additive_attention():
    network, target = AttentionalRNN(12, 1, 8).double().eval(), torch.tensor([[5, 7, EOS]])
    cell, own = torch.nn.LSTMCell(16, 8).double(), network.gates[0].weight
    order = torch.arange(32).view(4, 8)[[1, 0, 3, 2]].flatten()  # torch's order of the gates
    cell.weight_ih.data = torch.cat([network.word_gates.weight, own[:, :8]], 1)[order]
    cell.weight_hh.data, cell.bias_ih.data = own[order, 8:], network.word_gates.bias[order]
    cell.bias_hh.data.zero_()
    source, state, expected = network.encode(SOURCE[:1]), (torch.zeros(8).double(),) * 2, []
    for word in (BOS, 5, 7):
        scores = (network.keys(source.rows) + network.query(state[0])).tanh() @ network.scores
        context = scores.softmax(0) @ source.rows
        state = cell(torch.cat([network.embedding.words(torch.tensor(word)), context]), state)
        expected.append(network.finish(torch.cat([state[0], context])))
    assert_close(network.decode(source, target, None, None), torch.stack(expected))


@torch.no_grad()
def test_cached_steps_equal_teacher_forcing_as_hypotheses_branch_and_groups_leave(generator):
    z = 9 * torch.randn(3, 3).double()

    def forced(sources, prefixes):
        ids = torch.cat([prefixes, torch.full_like(prefixes[..., :1], EOS)], 2)[..., 1:]
        rows = sources.repeat_interleave(ids.shape[1])
        states = generator(SOURCE[rows], z[rows]).decoder.states(flat := ids.flatten(0, 1))
        return Layout.of(flat).unpack(states)[:, -1].unflatten(0, ids.shape[:2])

    sources = torch.tensor([2, 0, 1, 0])
    cache = generator(SOURCE, z).decoder.start(sources)
    prefixes = torch.full((4, 1, 1), BOS)
    words, parents = prefixes[..., 0], torch.zeros(4, 1, dtype=torch.long)
    for step in range(20):
        assert_close(cache.step(words, parents), forced(sources, prefixes))
        if step in (3, 9):
            kept = torch.arange(1, len(sources))
            cache.keep(kept)
            sources, prefixes = sources[kept], prefixes[kept]
        words = torch.randint(4, 12, (len(sources), 3))
        parents = torch.randint(prefixes.shape[1], words.shape)
        prefixes = torch.cat([prefixes.take_along_dim(parents[..., None], 1), words[..., None]], 2)
