"""The probability of each link of a bit-vector aligner, before its guide has a say."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pyromt.data.symbols import EOS
from pyromt.data.vocabulary import Vocabulary
from pyromt.distributions.links import diagonal
from pyromt.errors import UserError
from pyromt.nn.sharing import once
from pyromt.settings import Positive, Share, Weight
from pyromt.systems.aligner import Aligner
from pyromt.systems.pieces import Spelling
from pyromt.systems.system import System, SystemSettings

_DOUBT = 0.05  # the diagonal's share beside a fitted aligner, which lets the guide overrule it


@dataclass(kw_only=True)
class PriorSettings(SystemSettings):
    prior: Literal["constant", "length", "diagonal", "hmm"] = "diagonal"
    """Each link is equally likely; or likelier in short sources, near the diagonal, or by --hmm."""
    constant: Share = 0.05
    """Every link's probability under that prior."""
    links: Positive = 1.5
    """The links that a target piece is expected to have, under `length` and `diagonal`."""
    tension: Weight = 4.0
    """How sharply `diagonal` falls away from the diagonal."""
    hmm: str | None = None
    """For that prior, an aligner saved by `pyromt align --out`. It is copied into the run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.prior == "hmm") != (self.hmm is not None):
            raise UserError(
                "--prior hmm and --hmm RUN go together. Make that run with `pyromt align --out`."
            )


class LinkPrior:
    def __init__(self, settings: PriorSettings, vocabulary: Vocabulary, hmm: System | None) -> None:
        if not (hmm is None or isinstance(hmm, Aligner)):
            raise UserError(f"--hmm {settings.hmm} is not an aligner's run.")
        self.settings, self.vocabulary = settings, vocabulary
        with torch.no_grad():
            self.linker = hmm and hmm.linker()

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        """[B, N, M]. The model and the guide share the work."""
        with torch.no_grad():
            return once(self._logits, source, target)

    def _logits(self, source_ids: Tensor, target_ids: Tensor) -> Tensor:
        settings, source, target = self.settings, source_ids > EOS, target_ids > EOS
        match settings.prior:
            case "constant":
                chance = settings.constant
            case "length":
                chance = settings.links / (source.sum(1)[:, None, None] + 1)
            case "diagonal":
                chance = settings.links * diagonal(source, target, settings.tension)
            case "hmm":
                chance = self._fitted(source_ids, target_ids).lerp(diagonal(source, target), _DOUBT)
        return (chance * source[:, None]).clamp(1e-6, 0.99).logit().expand(-1, target.shape[1], -1)

    def _fitted(self, *sides: Tensor) -> Tensor:
        """Each pair of pieces gets the probability of its pair of words."""
        assert self.linker is not None
        (source, sources), (target, targets) = (Spelling.read(x, self.vocabulary) for x in sides)
        words = torch.from_numpy(self.linker(sources, targets).links)
        return source.spread(target.spread(words)).mT.to(sides[0].device)
