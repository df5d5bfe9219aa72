"""A sentence, word by word, as one Pyro distribution."""

from dataclasses import replace
from typing import Any

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints

from pyromt.decode.beam import beam_search
from pyromt.decode.marginal import Marginal
from pyromt.decode.sampling import WHOLE, Truncation, ancestral_samples
from pyromt.decode.stepper import Decoded, Stepper
from pyromt.nn.decoder import Decoder
from pyromt.nn.output import Output, WordScores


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
            batch_shape = decoder.limits.shape if output.shift is None else output.shift.shape[:-1]
        # T varies with the value, so the event's one dimension is nominal.
        super().__init__(batch_shape, torch.Size([1]), validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Words:  # type: ignore
        batch_shape = torch.Size(batch_shape)
        if batch_shape == self.batch_shape:
            return self
        return Words(self.decoder, self.output, batch_shape)

    def unmixed(self) -> Words:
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
        truncation: Truncation = WHOLE,
    ) -> Decoded:
        """A sample for each element of the batch shape, as [B, draws, T]."""
        sentences, draws = self.batch_shape[-1], self.batch_shape[:-1].numel()
        # A group shares its source's keys but lasts as long as its longest sample.
        width = max(size for size in range(1, 9) if draws % size == 0)
        stepper = self._stepper(width, min_pieces, max_pieces)
        decoded = ancestral_samples(stepper, width, noise, truncation)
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
        limits = self.decoder.limits.clamp(min=min_pieces)
        groups_each = self.batch_shape[:-1].numel() // width
        sources = torch.arange(len(limits), device=limits.device).repeat_interleave(groups_each)
        if max_pieces is not None:
            limits = torch.full_like(limits, max_pieces)

        def arrange(part: Tensor) -> Tensor:
            return _by_draw(part, self.batch_shape).transpose(0, 1).reshape(len(sources), width, -1)

        output = self.output.for_groups(arrange)
        next_word = Marginal(output) if marginal else output
        return Stepper(self.decoder.start(sources), next_word, limits[sources], min_pieces)


class WordsByDraw(Words):
    """For a latent that enters the network itself, which has then read each draw as a sentence.

    `rows` holds the elements of `shape` [..., B] end to end.
    """

    def __init__(self, rows: Words, shape: torch.Size) -> None:
        super().__init__(rows.decoder, rows.output, rows.batch_shape[:-1] + shape)
        self.rows, self.own_shape = rows, shape
        self._tiled: tuple[Tensor, Tensor] | None = None

    def expand(self, batch_shape: Any, _instance: Any = None) -> Words:  # type: ignore
        if torch.Size(batch_shape) == self.batch_shape:
            return self
        further = batch_shape[: -len(self.own_shape)]
        return WordsByDraw(self.rows.expand((*further, self.own_shape.numel())), self.own_shape)

    def word_scores(self, ids: Tensor) -> WordScores:
        scores, shape = self.rows.word_scores(self._as_rows(ids)), self.own_shape
        return scores._replace(
            log_probs=scores.log_probs.unflatten(-2, shape),
            uniform=lambda: scores.uniform().unflatten(-2, shape),
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rows.log_prob(self._as_rows(value)).unflatten(-1, self.own_shape)

    def draw(self, *arguments: Any, **options: Any) -> Decoded:
        drawn, sentences = self.rows.draw(*arguments, **options), self.batch_shape[-1]
        ids, log_probs = (
            part.transpose(0, 1).reshape(-1, sentences, *part.shape[2:]).transpose(0, 1)
            for part in (drawn.ids, drawn.log_probs)
        )
        return Decoded(ids, log_probs)

    def search(self, *arguments: Any, **options: Any) -> Decoded:
        raise NotImplementedError("A search sums over draws only if z enters at the output layer.")

    def _as_rows(self, ids: Tensor) -> Tensor:
        """The same tensor for the same `ids`, so that their scores are found again."""
        if self._tiled is None or self._tiled[0] is not ids:
            whole = ids.expand(*torch.broadcast_shapes(self.own_shape, ids.shape[:-1]), -1)
            self._tiled = (ids, whole.flatten(-1 - len(self.own_shape), -2))
        return self._tiled[1]


def _by_draw(part: Tensor, batch_shape: torch.Size) -> Tensor:
    """Broadcasts [..., B, X] to the batch shape, as [draws, B, X]."""
    return part.expand(*batch_shape, -1).reshape(-1, batch_shape[-1], part.shape[-1])
