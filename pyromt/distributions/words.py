"""A sentence, word by word, as one Pyro distribution."""

from dataclasses import replace
from typing import Any

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.decode.beam import beam_search
from pyromt.decode.marginal import Marginal
from pyromt.decode.sampling import ancestral_samples
from pyromt.decode.stepper import Decoded, Stepper
from pyromt.nn.decoder import Decoder
from pyromt.nn.output import Output, WordScores


def default_limit(source_length: Any) -> Any:
    """The most pieces that an output may have before it is made to end."""
    return 3 * source_length + 16


class Words(TorchDistribution):
    """p(y) = prod_t p(y_t | y_<t), for each of the B sources that `decoder` has read.

    A value is padded ids [..., B, T] of any T. `log_prob` runs the decoder on the value that it
    is given, and `sample` is ancestral, so conditioning and prediction are both exact.
    """

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    support = constraints.independent(constraints.nonnegative_integer, 1)  # type: ignore

    def __init__(
        self, decoder: Decoder, output: Output, batch_shape: torch.Size | None = None
    ) -> None:
        self.decoder, self.output = decoder, output
        self._scored: tuple[Tensor, tuple[int, bool], WordScores] | None = None
        if batch_shape is None:
            batch_shape = decoder.lengths.shape if output.shift is None else output.shift.shape[:-1]
        # T varies with the value, so the event's one dimension is nominal.
        super().__init__(batch_shape, torch.Size([1]), validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Words":  # type: ignore
        batch_shape = torch.Size(batch_shape)
        if batch_shape == self.batch_shape:
            return self
        return Words(self.decoder, self.output, batch_shape)

    def unmixed(self) -> "Words":
        """The autoregressive softmax alone, without any bag of words."""
        return Words(self.decoder, self.output.mixed_with(None, 0), self.batch_shape)

    def word_scores(self, ids: Tensor) -> WordScores:
        """Scores of each word of `ids` [B, T]. The last are kept for the ELBO's other terms."""
        version = (0 if ids.is_inference() else ids._version, torch.is_grad_enabled())
        if self._scored is None or self._scored[0] is not ids or self._scored[1] != version:
            self._scored = (ids, version, self.output.score(self.decoder.states(ids), ids))
        return self._scored[2]

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(self.batch_shape, value.shape[:-1])
        if value.shape[:-1] == shape[-1:]:
            return self.word_scores(value).log_probs.sum(-1).expand(shape)
        # Each draw has sentences of its own, so each needs its own run of the decoder.
        output, scores = self.output, []
        for draw, ids in enumerate(_by_draw(value, shape)):
            shift, bag = (
                None if part is None else _by_draw(part, shape)[draw]
                for part in (output.shift, output.bag)
            )
            scores.append(Words(self.decoder, replace(output, shift=shift, bag=bag)).log_prob(ids))
        return torch.stack(scores).view(shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = torch.Size(sample_shape) + self.batch_shape
        return self.expand(shape).draw().ids.transpose(0, 1).reshape(*shape, -1)

    @torch.no_grad()
    def draw(
        self,
        min_pieces: int = 0,
        max_pieces: int | None = None,
        noise: torch.Generator | None = None,
    ) -> Decoded:
        """A sample for each element of the batch shape, as [B, draws, T]."""
        sentences, draws = self.batch_shape[-1], self.batch_shape[:-1].numel()
        # A group shares its source's keys but lasts as long as its longest sample.
        width = max(size for size in range(1, 9) if draws % size == 0)
        decoded = ancestral_samples(self._stepper(width, min_pieces, max_pieces), width, noise)
        ids = decoded.ids.view(sentences, draws, -1)
        return Decoded(ids, decoded.log_probs.view(sentences, draws))

    @torch.no_grad()
    def search(
        self,
        width: int,
        length_penalty: float = 1.0,
        min_pieces: int = 1,
        max_pieces: int | None = None,
    ) -> Decoded:
        """The `width` best outputs for each sentence, under the mean over any leading draws."""
        draws = self.batch_shape[:-1].numel()
        stepper = self._stepper(draws, min_pieces, max_pieces, marginal=draws > 1)
        return beam_search(stepper, width, length_penalty)

    def _stepper(
        self, width: int, min_pieces: int, max_pieces: int | None, marginal: bool = False
    ) -> Stepper:
        lengths = self.decoder.lengths
        groups_each = self.batch_shape[:-1].numel() // width
        sources = torch.arange(len(lengths), device=lengths.device).repeat_interleave(groups_each)
        limits = default_limit(lengths).clamp(min=min_pieces)
        if max_pieces is not None:
            limits = torch.full_like(lengths, max_pieces)

        def arrange(part: Tensor) -> Tensor:
            return _by_draw(part, self.batch_shape).transpose(0, 1).reshape(len(sources), width, -1)

        output = self.output.for_groups(arrange)
        next_word = Marginal(output) if marginal else output
        return Stepper(self.decoder.start(sources), next_word, limits[sources], min_pieces)


def _by_draw(part: Tensor, batch_shape: torch.Size) -> Tensor:
    """Broadcasts [..., B, X] to the batch shape, as [draws, B, X]."""
    return part.expand(*batch_shape, -1).reshape(-1, batch_shape[-1], part.shape[-1])
