"""p(x | z) and p(y | x, z) as `Words`, for any of z's entries and any number of draws."""

import torch
from torch import Tensor, nn

from pyromt.distributions.words import Words, WordsByDraw
from pyromt.nn.attentional import AttentionalDecoder, AttentionalRNN
from pyromt.nn.decoder import TransformerDecoder
from pyromt.nn.feed import UNFED, Entry, Fed, Feed
from pyromt.nn.language import LanguageDecoder, LanguageNetwork
from pyromt.nn.output import Output
from pyromt.nn.transformer import Network


def sentences(network: LanguageNetwork, count: int, longest: int, fed: Fed = UNFED) -> Words:
    """`count` sentences from nothing. A sample is ended before it passes `longest` pieces."""
    limits = torch.full((count,), longest - 1, device=network.embedding.table.device)
    return Words(LanguageDecoder(network, limits, fed), Output(network.embedding, shift=fed.shift))


class SentenceGenerator(nn.Module):
    def __init__(
        self, network: LanguageNetwork, longest: int, entry: Entry, dimensions: int
    ) -> None:
        super().__init__()
        self.network, self.longest, self.entry = network, longest, entry
        self.feed = Feed(entry, dimensions, network.embedding.table.shape[1])

    def forward(self, z: Tensor) -> Words:
        if z.dim() > 2 and self.entry != "output":
            return WordsByDraw(self(z.flatten(0, -2)), z.shape[:-1])
        return sentences(self.network, z.shape[-2], self.longest, self.feed(z))


class TranslationGenerator(nn.Module):
    def __init__(self, network: Network | AttentionalRNN, entry: Entry, dimensions: int) -> None:
        super().__init__()
        self.network, self.entry = network, entry
        shape = dimensions, network.embedding.table.shape[1], isinstance(network, AttentionalRNN)
        self.encoder_feed = None if entry == "output" else Feed(entry, *shape)
        self.decoder_feed = Feed(entry, *shape)

    def forward(self, x: Tensor, z: Tensor) -> Words:
        if x.dim() > 2 or (z.dim() > 2 and self.entry != "output"):
            shape = torch.broadcast_shapes(x.shape[:-1], z.shape[:-1])
            rows = (part.expand(*shape, -1).flatten(0, -2) for part in (x, z))
            return WordsByDraw(self(*rows), shape)
        network, fed = self.network, self.decoder_feed(z)
        source = network.encode(x, UNFED if self.encoder_feed is None else self.encoder_feed(z))
        if isinstance(network, AttentionalRNN):
            decoder = AttentionalDecoder(network, source, fed)
        else:
            decoder = TransformerDecoder(network, source, fed)
        return Words(decoder, Output(network.embedding, shift=fed.shift))
