"""Multi30k plus weakly aligned pairs: independent German and English descriptions of one image."""

from dataclasses import dataclass
from pathlib import Path

import tyro
from experiment import SHORT, Experiment, Row

from pyromt.data.text import read_aligned

STEPS = 1000


@dataclass(kw_only=True)
class WeakPairs(Experiment):
    descriptions: Path
    """The folder data/task2/raw of github.com/multi30k/dataset."""

    def run(self) -> None:
        clean = list(zip(*read_aligned(self.files("train")), strict=True))
        weak = []
        for number in (1, 2):
            files = [self.descriptions / f"train.{number}.{side}.gz" for side in ("de", "en")]
            weak += zip(*read_aligned(files), strict=True)
        rows = []
        for percent in (25, 50):
            added = weak[: len(clean) * percent // (100 - percent)]
            options = {"train": self.write(f"weak-{percent}", clean + added)}
            baseline = f"transformer, {percent}% weak"
            rows += [
                Row(baseline, "transformer", options),
                Row(f"micvae, {percent}% weak", "micvae", options, baseline),
            ]
        self.print_table("weak_pairs", rows, steps=STEPS, batch_tokens=1024, **SHORT)


if __name__ == "__main__":
    tyro.cli(WeakPairs, description=__doc__).run()
