import runpy
from pathlib import Path

import pytest

import pyromt

DEMO = Path(__file__).parents[2] / "scripts/reproduce/demo.py"


@pytest.mark.slow
def test_micvae_learns_the_demo_corpus_and_its_hidden_register(tmp_path):
    metrics = runpy.run_path(str(DEMO))["show"](pyromt.fit("micvae", tmp_path / "run"))
    assert metrics["bleu"] >= 90
    assert min(metrics["du_percent"], metrics["Sie_percent"]) >= 95
    assert metrics["information_y"] > 0.31
    assert metrics["shuffled_decoder_nll"] > metrics["decoder_nll"] + 0.05
