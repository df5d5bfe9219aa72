"""Unpaired text as a bag-of-words autoencoder that shares a translator's latent space.

    z ~ p(z)
    w_t ~ p_side(w | z)     independently

A decoder that attended to the sentence would only copy it, so the generator is a bag of words.
"""

from collections.abc import Callable

import pyro
from pyro import poutine
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch import Tensor, nn

from pyromt.data.batch import Batch
from pyromt.distributions import BagOfWords
from pyromt.nn.layers import Embedding, Linear
from pyromt.nn.layout import Layout
from pyromt.nn.output import bag_of_words


class Monolingual(nn.Module):
    """Adds the sites "z_source" and "source_text", or "z_target" and "target_text", or both."""

    def __init__(self, width: int, weight: float) -> None:
        super().__init__()
        self.weight = weight
        # A head for each language keeps source words out of the target's bag.
        self.heads = nn.ModuleDict({side: Linear(width, width) for side in ("source", "target")})

    def model(
        self,
        batch: Batch,
        prior: Callable[[], TorchDistributionMixin],
        embed: Callable[[Tensor], Tensor],
        embedding: Embedding,
    ) -> None:
        for side, ids in batch.monolingual.items():
            with pyro.plate(f"{side}_sentences", len(ids)), poutine.scale(scale=self.weight):
                z = pyro.sample(f"z_{side}", prior())
                bag = bag_of_words(embedding, self.heads[side](embed(z)))
                pyro.sample(f"{side}_text", BagOfWords(bag, Layout.of(ids).mask), obs=ids)

    def guide(self, batch: Batch, posterior: Callable[[Tensor], TorchDistributionMixin]) -> None:
        for side, ids in batch.monolingual.items():
            with pyro.plate(f"{side}_sentences", len(ids)), poutine.scale(scale=self.weight):
                pyro.sample(f"z_{side}", posterior(ids))
