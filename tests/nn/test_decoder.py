import torch
from torch.testing import assert_close

from pyromt.data.symbols import BOS, EOS, PAD
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.layout import Layout
from pyromt.nn.transformer import Network, Shape

SOURCE = torch.tensor([[4, 9, 6, EOS], [7, EOS, PAD, PAD], [5, 8, EOS, PAD]])


@torch.no_grad()
def test_cached_steps_equal_teacher_forcing_as_hypotheses_branch_and_groups_leave():
    network = Network(12, Shape(2, 8, 16, 2)).double().eval()

    def forced(sources, prefixes):
        ids = torch.cat([prefixes, torch.full_like(prefixes[..., :1], EOS)], 2)[..., 1:]
        encoding = network.encode(SOURCE[sources].repeat_interleave(ids.shape[1], 0))
        states = TransformerDecoder(network, encoding).states(flat := ids.flatten(0, 1))
        return Layout.of(flat).unpack(states)[:, -1].unflatten(0, ids.shape[:2])

    sources = torch.tensor([2, 0, 1, 0])
    cache = TransformerDecoder(network, network.encode(SOURCE)).start(sources)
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
