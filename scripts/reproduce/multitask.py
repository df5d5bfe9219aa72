"""Whether sharing a Transformer with the bit-vector aligner changes its translations."""

import tyro
from experiment import SHORT, Experiment
from tables import Row

ROWS = [
    Row("transformer", "transformer"),
    Row("multitask", "multitask", {"alignment_weight": 1.0}, "transformer"),
    Row("multitask, weight 0.1", "multitask", {"alignment_weight": 0.1}, "transformer"),
]

if __name__ == "__main__":
    tyro.cli(Experiment, description=__doc__).print_table("multitask", ROWS, steps=1000, **SHORT)
