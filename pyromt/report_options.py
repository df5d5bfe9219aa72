"""Settings of a report. They are apart from it, so that `--help` need not import it."""

from dataclasses import dataclass
from typing import Any, Literal

from pyromt.decode.options import MOST_CANDIDATES, MOST_OUTPUTS
from pyromt.errors import UserError
from pyromt.settings import Count, Natural, Settings

MOST_PIECES = 10_000  # pairs are counted in a square table


@dataclass(kw_only=True)
class Criticism(Settings):
    method: Literal["svi", "nuts"] = "svi"
    """NUTS takes minutes, and reports R-hat and the effective sample size."""
    length_model: Literal["spline", "published"] = "spline"
    """The published model cannot match the variance of real lengths."""
    vocabulary_size: Count = 4000
    """The most BPE pieces, learned from the training text, in which n-grams are counted."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vocabulary_size > MOST_PIECES:
            raise UserError(f"A report's limit of --vocabulary-size is {MOST_PIECES:,}.")


@dataclass(kw_only=True)
class Reporting(Criticism):
    lines: Count = 1000
    """The most test lines that a run decodes."""
    samples: Count = 32
    """Samples a line, for MBR and the oracle."""
    deep_lines: Count = 32
    """Lines that get --deep-samples."""
    deep_samples: Count = 1000
    """Samples a line, for their cumulative probability."""
    seed: Natural = 1
    """Seeds the samples."""
    encoding: str = "utf-8"
    """Encoding of the files that are named."""
    model: str | None = None
    """The model's file, for runs of your own model."""
    device: str = "auto"
    """Where runs decode: cpu, cuda or cuda:N. By default a GPU if there is one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples > MOST_CANDIDATES or self.deep_samples > MOST_OUTPUTS:
            raise UserError(
                f"The limits are --samples {MOST_CANDIDATES} and --deep-samples {MOST_OUTPUTS}."
            )

    def criticism(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Criticism.names()}
