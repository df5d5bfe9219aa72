"""All four systems, and MICVAE's ablations, at equal steps on Multi30k."""

import tyro
from experiment import SHORT, Experiment
from tables import Row

STEPS = 1500
ANNEALED = {"anneal_steps": STEPS // 5}
ROWS = [
    Row("transformer", "transformer"),
    Row("vnmt", "vnmt", ANNEALED, "transformer"),
    Row("dcvae", "dcvae", ANNEALED, "transformer"),
    Row("micvae", "micvae", {}, "transformer"),
    Row("micvae, no bag of words", "micvae", {"bow_weight": 0, "mixture": 0}, "transformer"),
    Row("micvae, no aggregate KL", "micvae", {"aggregate_kl": False} | ANNEALED, "transformer"),
    Row("micvae, no own KL", "micvae", {"own_kl": 0}, "transformer"),
]

if __name__ == "__main__":
    tyro.cli(Experiment, description=__doc__).print_table("systems", ROWS, steps=STEPS, **SHORT)
