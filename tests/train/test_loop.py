import math
import time
from types import SimpleNamespace

import pytest
import torch
from pyro import poutine

import pyromt
from pyromt import UserError
from pyromt.train.run import Run, weights_of


def steps_of(run, split):
    return [record["step"] for record in Run(run).metrics() if record["split"] == split]


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture
def validating(monkeypatch):
    """Scripts the chrF of each validation, and returns the weights that each was shown."""

    def script(*scores):
        shown = []

        def validate(system, *sides):
            shown.append(weights_of(system))
            return {"chrf": float(scores[len(shown) - 1])}

        monkeypatch.setattr(pyromt.find("transformer"), "validate", validate)
        return shown

    return script


def poison(trainer):
    """Makes the next step's log-likelihood infinite."""
    model = trainer.system.model

    def once(batch):
        trainer.svi.model = model
        poutine.scale(model, math.inf)(batch)

    trainer.svi.model = once


def test_records_come_on_schedule_and_the_last_step_is_validated(finished):
    assert steps_of(finished, "train") == [2, 4, 6]
    assert steps_of(finished, "valid") == [4, 6]


@pytest.mark.parametrize(
    ("scores", "patience", "best"),
    [
        ([1, 0, 3, 2, 2], 2, 3),  # a new best restores patience
        ([3, 3, 3], 2, 3),  # a tie takes the later weights, but is no progress
        ([math.nan, 1, math.nan, 0], 2, 2),
        ([5, 4, 3, 2, 1, 0], 0, 1),
    ],
)
def test_early_stopping_keeps_the_best_weights(
    scores, patience, best, options, tmp_path, validating, messages
):
    shown = validating(*scores)
    pyromt.fit("transformer", tmp_path, **options | {"validate_every": 1, "patience": patience})
    assert len(shown) == len(scores)
    assert same(weights_of(pyromt.load(tmp_path)), shown[best - 1])
    assert f"best weights are from step {best}." in messages.text
    assert ("--patience" in messages.text) == bool(patience)


def test_minutes_count_over_the_whole_run(
    options, tmp_path, validating, before_steps, monkeypatch, messages
):
    taken = []  # each step takes ten minutes, which dwarfs the real time
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 600 * len(taken))
    for module in ("loop", "trainer", "job"):
        monkeypatch.setattr(f"pyromt.train.{module}.time", clock)
    before_steps(range(99), taken.append)
    validating(1, 2, 3)
    pyromt.fit("transformer", tmp_path, **options | {"minutes": 30})
    assert len(taken) == 3 and "--minutes 30 reached" in messages.text
    pyromt.fit("transformer", tmp_path, resume=True, minutes=70)  # and no longer six steps
    assert steps_of(tmp_path, "valid") == [3, 4, 7]


def test_a_budget_spent_on_preparation_still_leaves_a_run(options, tmp_path):
    pyromt.fit("transformer", tmp_path, **options | {"minutes": 1e-9})
    assert steps_of(tmp_path, "valid") == [0]
    pyromt.load(tmp_path)


def test_a_loss_that_is_not_finite_is_named_and_not_applied(
    options, tmp_path, before_steps, messages
):
    seen = []
    before_steps({2}, poison)
    before_steps({2, 3, 4}, lambda trainer: seen.append(weights_of(trainer.system)))
    pyromt.fit("transformer", tmp_path, **options)
    assert same(seen[0], seen[1]) and not same(seen[1], seen[2])
    [warning] = [line for line in messages.messages if "not finite" in line]
    assert warning.startswith("Step 2: ") and "log_p.y" in warning


def test_diverged_training_gives_up_and_keeps_the_last_sound_weights(
    options, tmp_path, before_steps
):
    before_steps({6}, lambda trainer: next(trainer.system.parameters()).detach().fill_(math.nan))
    with pytest.raises(UserError, match="Step 10: .*--learning-rate"):
        pyromt.fit("transformer", tmp_path, **options | {"steps": 20})
    weights = weights_of(pyromt.load(tmp_path, checkpoint="last"))
    assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.mark.parametrize(("nats", "collapsed"), [(0.001, True), (1.0, False)])
def test_a_collapsed_latent_is_reported_with_a_remedy(
    nats, collapsed, options, tmp_path, monkeypatch, messages
):
    metrics = {"kl": nats, "information_x": nats, "information_y": nats}
    monkeypatch.setattr("pyromt.systems.latent.collapse_metrics", lambda *_: metrics)
    pyromt.fit("dcvae", tmp_path, **options | {"steps": 1})
    assert ("has collapsed" in messages.text) == collapsed
    assert (pyromt.find("dcvae").remedy in messages.text) == collapsed
