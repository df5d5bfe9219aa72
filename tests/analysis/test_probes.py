from types import SimpleNamespace

import numpy as np

from pyromt.analysis.probes import probe


def test_copies_of_a_line_do_not_leak_across_folds():
    """Its code names the line, so only a copy in the training folds could give its label away."""
    lines = [str(number) for number in range(60)] * 5

    def codes(lines):
        return np.eye(60)[[int(line) for line in lines]]

    system = SimpleNamespace(codes=codes, states=lambda lines: codes(lines)[:, :30].sum(1)[:, None])
    labels = [int(line) < 30 for line in lines]
    found = probe(system, lines, labels)
    assert found["accuracy"] < 60 and found["control_accuracy"] == 100 and found["gain_high"] < 0
    assert probe(system, lines, labels, groups=range(300))["accuracy"] > 95
