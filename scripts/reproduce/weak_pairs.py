"""Multi30k plus weakly aligned pairs: independent German and English descriptions of one image."""

import tyro
from experiment import SHORT, WithDescriptions
from tables import Row

from pyromt.data.text import read_aligned

STEPS = 1000


class WeakPairs(WithDescriptions):
    def run(self) -> None:
        clean = list(zip(*read_aligned(self.files("train")), strict=True))
        weak = self.described(1) + self.described(2)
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
