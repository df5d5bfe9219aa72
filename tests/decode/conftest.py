import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from pyromt.data.symbols import EOS, PAD
from pyromt.distributions import Words
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.output import Output, bag_of_words
from pyromt.nn.transformer import Network, Shape


class Toy:
    """A random translator of three sources, each with a latent and a bag of words of its own."""

    source = torch.tensor([[4, 5, 5, EOS], [5, EOS, PAD, PAD], [4, 4, EOS, PAD]])

    def __init__(self, vocabulary, ending=0.0):
        """`ending` is added to the logit of EOS."""
        self.network = Network(vocabulary, Shape(1, 8, 16, 2)).double().eval().requires_grad_(False)
        self.z, eos = torch.randn(3, 8).double(), self.network.embedding.table[EOS]
        self.z += ending * eos / eos.square().sum()

    def words(self, rows=slice(None)):
        embedding, z = self.network.embedding, self.z[rows]
        output = Output(embedding, shift=z).mixed_with(bag_of_words(embedding, z), 0.2)
        return Words(
            TransformerDecoder(self.network, self.network.encode(self.source[rows])), output
        )

    def log_probs(self, row, sentences):
        """By teacher forcing, with no cache. A sentence without EOS is scored as a prefix."""
        ids = pad_sequence([torch.tensor(s) for s in sentences], True, PAD)
        return self.words([row] * len(ids)).log_prob(ids).tolist()


@pytest.fixture
def toy():
    return Toy
