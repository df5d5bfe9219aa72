"""Translators that model the source too, and so read z off it with their guide."""

from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.decode.options import Decoding
from pyromt.distributions import Words
from pyromt.distributions.latents import Bit, factors
from pyromt.errors import UserError
from pyromt.systems.autoencoder import Autoencoder
from pyromt.systems.prediction import Pick
from pyromt.systems.translator import Translator


class JointTranslator(Autoencoder, Translator):
    reads_target = False
    """Whether `posterior` changes when the batch has a target."""

    def targets(self, source: Tensor, pick: Pick, draws: int | None = None) -> Words:
        q = self.posterior(Batch(source))
        return super().targets(source, lambda prior: pick(q.expand(prior.batch_shape)), draws)

    def _settle_latent(self, decoding: Decoding) -> None:
        if decoding.code is None and not (decoding.latent or decoding.samples):
            with self.predicting():
                decoding.latent = "mode" if isinstance(factors(self.prior()), Bit) else "mean"
        if decoding.latent == "marginal" and not (decoding.samples or self.shares_draws):
            raise UserError(
                "The beam can sum z out only for a model trained with --feed output. "
                "Use --latent mean."
            )

    def _log_probs(self, batch: Batch, samples: int) -> Tensor:
        """log p(x, y) - log p(x). One set of draws estimates both, so their errors cancel."""
        views = [batch, batch.without_target()][: 1 + self.reads_target]
        draws = self._importance_sample(batch, [self.posterior(view) for view in views], samples)
        return ((draws["z"] + draws["x"]).log_softmax(0) + draws["y"]).logsumexp(0)
