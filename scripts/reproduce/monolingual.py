"""The first 5,000 pairs of Multi30k, with and without monolingual image descriptions."""

import tyro
from experiment import SHORT, WithDescriptions
from tables import Row

from pyromt.data.text import read_aligned

PAIRS, STEPS = 5000, 1000


class Monolingual(WithDescriptions):
    def run(self) -> None:
        pairs = list(zip(*read_aligned(self.files("train")), strict=True))
        # Descriptions of the other images, so that none of them paraphrases a pair.
        source, target = self.write("unpaired", self.described(1)[PAIRS:])
        rows = [
            Row("transformer", "transformer"),
            Row("micvae", "micvae", {}, "transformer"),
            Row("micvae, source text", "micvae", {"source_text": source}, "micvae"),
            Row("micvae, target text", "micvae", {"target_text": target}, "micvae"),
        ]
        train = self.write("few", pairs[:PAIRS])
        self.print_table("monolingual", rows, train=train, steps=STEPS, batch_tokens=1024, **SHORT)


if __name__ == "__main__":
    tyro.cli(Monolingual, description=__doc__).run()
