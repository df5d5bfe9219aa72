"""How to turn a distribution over translations into text, or one over links into links."""

from dataclasses import dataclass
from typing import Literal

from pyromt.errors import UserError
from pyromt.settings import Count, Natural, Settings, Share, Weight

MOST_OUTPUTS = 100_000
WIDEST_BEAM = 200
LONGEST_OUTPUT = 10_000
STRONGEST_PENALTY = 5  # much more, and a length to this power overflows


@dataclass(kw_only=True)
class Decoding(Settings):
    beam: Count | None = None
    """Beam width; 1 is greedy search. By default 5, or --nbest if that is larger."""
    nbest: Count = 1
    """Give this many of the beam's outputs a line, best first."""
    samples: Count | None = None
    """Give this many ancestral samples a line instead of searching."""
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
        if self.nbest > self.width:
            raise UserError(f"--nbest {self.nbest} needs --beam {self.nbest} or wider.")
        if self.code is not None and self.latent:
            raise UserError("--code and --latent both choose z: give one of them.")
        if self.width > WIDEST_BEAM or self.outputs > MOST_OUTPUTS:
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
    def outputs(self) -> int:
        """How many translations each line gets."""
        return self.samples or self.nbest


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
