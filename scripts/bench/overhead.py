"""What Pyro costs: SVI steps beside the same networks and objective called directly."""

import time
from collections.abc import Callable
from itertools import islice
from typing import Any

import pyro
import torch
from pyro.infer import SVI
from reference import BATCH_TOKENS, NETWORK
from torch import Tensor
from torch.distributions import kl_divergence

import pyromt
from pyromt import Batch, Corpus
from pyromt.distributions import GumbelOneHot
from pyromt.infer import FusedAdamW
from pyromt.infer.terms import bag_weights
from pyromt.nn.output import Output, bag_of_words
from pyromt.nn.sharing import shared_work


def transformer_loss(system: Any, batch: Batch) -> Tensor:
    x = system.network.encode(batch.source)
    return _smoothed_nll(system, Output(system.network.embedding), x, batch)


def micvae_loss(system: Any, batch: Batch) -> Tensor:
    (source, target), embedding, settings = batch.pair, system.network.embedding, system.settings
    q = system.posterior(target).base_dist
    code, x = system.latent.embed(q.rsample()), system.network.encode(source)
    p = system.latent(x).base_dist
    bag = bag_of_words(embedding, code)
    output = system.output(embedding, code).mixed_with(bag, settings.mixture)
    means = (GumbelOneHot(side.logits.logsumexp(0)) for side in (q, p))
    return (
        _smoothed_nll(system, output, x, batch)
        + (1 - settings.own_kl) * len(batch) * kl_divergence(*means).sum()
        + settings.own_kl * kl_divergence(q, p).sum()
        - settings.bow_weight * (bag_weights(target, bag.shape[1]) * bag.gather(1, target)).sum()
    )


DIRECT = {"transformer": transformer_loss, "micvae": micvae_loss}


def measure(name: str, corpus: Corpus, device: str, steps: int = 30) -> dict[str, float]:
    """Tokens a second each way. They take turns on each batch, so that drift hits both alike."""
    system = pyromt.find(name)(corpus.vocabulary, **NETWORK).to(device)
    optimiser = FusedAdamW(system.parameters(), 1e-3, warmup=600, clip_norm=BATCH_TOKENS)
    svi = SVI(system.model, system.guide, optimiser, system.elbo())

    def direct(batch: Batch) -> float:
        with shared_work():
            loss = DIRECT[name](system, batch)
        loss.backward()
        optimiser()
        return loss.item()

    batches = list(islice(corpus.batches(BATCH_TOKENS, seed=0, device=device), steps))
    ways: dict[str, Callable[[Batch], Any]] = {"pyro": svi.step, "direct": direct}
    seconds = dict.fromkeys(ways, 0.0)
    with pyro.validation_enabled(False):
        _check_same_loss(system, DIRECT[name], batches[0])
        for turn, batch in enumerate(batches):
            direct(batch)  # untimed: a new shape needs new kernels
            for way in sorted(ways, reverse=bool(turn % 2)):
                seconds[way] -= _now(device)
                ways[way](batch)
                seconds[way] += _now(device)
    return {way: sum(batch.tokens for batch in batches) / spent for way, spent in seconds.items()}


def _smoothed_nll(system: Any, output: Output, x: Any, batch: Batch) -> Tensor:
    target, share = batch.pair[1], system.settings.label_smoothing
    scores = output.score(system.network.decode(x, target), target)
    return -(1 - share) * scores.log_probs.sum() - share * scores.uniform().sum()


def _check_same_loss(system: Any, direct: Callable[[Any, Batch], Tensor], batch: Batch) -> None:
    torch.manual_seed(0)
    expected = system.elbo().loss(system.model, system.guide, batch)
    torch.manual_seed(0)
    torch.testing.assert_close(direct(system, batch).item(), expected, rtol=1e-4, atol=0)


def _now(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter()
