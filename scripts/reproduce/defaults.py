"""The Transformer and MICVAE with default settings, for 30 minutes each on Multi30k."""

import tyro
from experiment import Experiment
from tables import Row

if __name__ == "__main__":
    rows = [Row("transformer", "transformer"), Row("micvae", "micvae", baseline="transformer")]
    tyro.cli(Experiment, description=__doc__).print_table("defaults", rows, minutes=30)
