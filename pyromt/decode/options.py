"""How to turn a distribution over translations into text, or one over links into links."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pyromt.errors import UserError
from pyromt.settings import Count, Natural, Probability, Settings, Share, Weight, flag

Utility = str | Callable[[str, str], float]

MOST_OUTPUTS = 100_000
MOST_CANDIDATES = 4096
WIDEST_BEAM = 200
LONGEST_OUTPUT = 10_000
STRONGEST_PENALTY = 5  # much more, and a length to this power overflows
_NEEDS = dict.fromkeys(["epsilon", "top_k", "top_p", "mbr"], "samples")
_NEEDS |= dict.fromkeys(["references", "shortlist"], "mbr")


@dataclass(kw_only=True)
class Decoding(Settings):
    beam: Count | None = None
    """Beam width; 1 is greedy search. By default 5, or --nbest if that is larger."""
    nbest: Count = 1
    """Give this many of the beam's outputs a line, best first."""
    samples: Count | None = None
    """Give this many ancestral samples a line instead of searching."""
    epsilon: Probability | None = None
    """Sample only words of at least this probability, such as 0.02."""
    top_k: Count | None = None
    """Sample only from this many of the likeliest words."""
    top_p: Probability | None = None
    """Sample only from the fewest words that hold this much probability."""
    mbr: str | None = None
    """Give the one sample with the best mean utility: chrf, bleu, meteor or FILE.py:function."""
    references: Count | None = None
    """Judge by this many further samples, never truncated. By default by the samples themselves."""
    shortlist: Count | None = None
    """Give --mbr's utility only this many samples, the best under chrF."""
    length_penalty: Weight | None = None
    """The beam ranks by log-probability over length to this power. By default the system's own."""
    latent: Literal["marginal", "mean", "mode", "sample", "soft"] | None = None
    """How z is taken, given x. Each sample draws it, and the beam sums it out, or for aevnmt takes
    its centre."""
    code: tuple[float, ...] | None = None
    """Set z instead: a value for each categorical variable or Gaussian dimension. After FILE."""
    min_pieces: Natural | None = None
    """The shortest output. By default 1 for the beam and 0 for samples."""
    max_pieces: Count | None = None
    """The longest output. By default three times the source, plus 16."""
    seed: Natural | None = None
    """Makes samples repeatable."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples and (self.beam or self.nbest > 1):
            raise UserError("--samples replaces the search: leave out --beam and --nbest.")
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and not getattr(self, needed):
                raise UserError(f"{flag(name)} goes with {flag(needed)}.")
        if self.mbr and max(self.drawn, self.references or 0) > MOST_CANDIDATES:
            raise UserError(f"The limit of --mbr is {MOST_CANDIDATES:,} samples.")
        if self.nbest > self.width:
            raise UserError(f"--nbest {self.nbest} needs --beam {self.nbest} or wider.")
        if self.code is not None and self.latent:
            raise UserError("--code and --latent both choose z: give one of them.")
        if self.width > WIDEST_BEAM or self.drawn > MOST_OUTPUTS:
            raise UserError(f"The limits are a beam of {WIDEST_BEAM} and {MOST_OUTPUTS:,} samples.")
        if max(self.min_pieces or 0, self.max_pieces or 0) > LONGEST_OUTPUT:
            raise UserError(f"The limit of --min-pieces and --max-pieces is {LONGEST_OUTPUT:,}.")
        if (self.length_penalty or 0) > STRONGEST_PENALTY:
            raise UserError(f"The limit of --length-penalty is {STRONGEST_PENALTY}. Try 0.6 to 2.")
        if self.max_pieces and (self.min_pieces or 0) > self.max_pieces:
            raise UserError("--min-pieces cannot be more than --max-pieces.")

    @property
    def width(self) -> int:
        return self.beam or max(5, self.nbest)

    @property
    def drawn(self) -> int:
        """How many translations of each line are made."""
        return self.samples or self.nbest

    @property
    def outputs(self) -> int:
        """How many of them are given."""
        return 1 if self.mbr else self.drawn


Method = Literal["threshold", "forward", "reverse", "intersection", "union", "grow-diag-final-and"]


@dataclass(kw_only=True)
class Linking(Settings):
    method: Method | None = None
    """By default `threshold`, or `forward` for ibm1. `forward` gives each target word at most one
    link, and `reverse` each source word. The last three combine those two."""
    threshold: Share | None = None
    """The probability above which `--method threshold` keeps a link. By default about a half."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            if self.method not in (None, "threshold"):
                raise UserError(f"--threshold does not go with --method {self.method}.")
            self.method = "threshold"
