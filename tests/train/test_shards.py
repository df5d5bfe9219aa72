"""Accumulated shards equal the joined batch, and processes equal accumulated shards."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch

import pyromt
from pyromt import Batch, Corpus, UserError
from pyromt.distributions import gumbel
from pyromt.infer import ELBO, Extra
from pyromt.infer.pooling import pooled_sum
from pyromt.processes import ALONE
from pyromt.train.run import Run
from pyromt.train.shards import Sharded

CONSTRAINED = {"softmax_free_steps": 1, "softmax_slack": 0.1}
CASES = [
    ("micvae", {}),
    ("sentence_vae", {}),
    ("sentence_vae", {"free_bits": 50}),
    ("transformer", CONSTRAINED | {"softmax_constraint": "ms-b"}),
    ("transformer", CONSTRAINED | {"softmax_constraint": "mm"}),
]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
ON_LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback, and reads /proc")


@pytest.fixture
def same_noise_for_all(monkeypatch):
    def noise(shape, *_, **__):
        return torch.arange(shape[-1]).cos().expand(shape)

    monkeypatch.setattr(gumbel, "gumbel_noise", noise)
    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", noise)


def gradient(system):
    grads = [each.grad.flatten() for each in system.parameters() if each.grad is not None]
    system.zero_grad()
    return torch.cat(grads)


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_uneven_shards_give_the_joined_batchs_gradient(name, settings, corpus, same_noise_for_all):
    kind = pyromt.find(name)
    system = kind(corpus.vocabulary, layers=1, width=32, **settings).eval()
    system.precision = "float32"
    for parameter in system.parameters():  # so that no guide starts at its prior
        parameter.data += 0.1 * torch.randn_like(parameter)
    sides = [side[:13] for side in corpus.sides[: len(kind.sides)]]

    def batch(rows) -> Batch:
        return next(Corpus(*(side[rows] for side in sides)).encode(corpus.vocabulary).batches())

    shards = [batch(slice(3)), batch(slice(3, 13))]
    whole, parts, apart = system.elbo(), system.elbo(), system.elbo()
    sharded = Sharded(parts, system.parameters(), ALONE, seed=0)
    for _ in range(3):
        loss = whole.loss_and_grads(system.model, system.guide, batch(slice(13)))
        expected = gradient(system)
        assert sharded.loss_and_grads(system.model, system.guide, shards) == pytest.approx(
            loss, 1e-5
        )
        assert (gradient(system) - expected).norm() < 1e-4 * expected.norm()
        assert parts.report == pytest.approx(whole.report, rel=1e-3, abs=1e-4)
        torch.testing.assert_close(parts.state_dict(), whole.state_dict(), rtol=1e-3, atol=1e-5)
        for shard in shards:
            apart.loss_and_grads(system.model, system.guide, shard)
        gradient(system)
    assert apart.report != pytest.approx(whole.report, rel=1e-3, abs=1e-4)


def test_a_rehearsal_counts_the_words_that_the_step_will(corpus, small):
    """MMD's draws differ from the joined batch's, so its two passes are compared."""
    system = pyromt.find("transformer")(corpus.vocabulary, softmax_constraint="mmd", **small).eval()
    elbo, batch, distances = system.elbo(), next(corpus.batches(256)), []
    for run in (elbo.loss, elbo.loss_and_grads):
        torch.manual_seed(0)
        run(system.model, system.guide, batch)
        distances.append(elbo.report["distance.y"])
    assert distances[0] == pytest.approx(distances[1], rel=1e-5)


def test_a_term_that_pools_without_saying_so_is_refused(corpus, small):
    system, batch = pyromt.find("transformer")(corpus.vocabulary, **small), next(corpus.batches(64))
    elbo = ELBO(Extra("total", lambda objective: pooled_sum(objective.parts["log_p.y"].sum())))
    with pytest.raises(ValueError, match="poolings = 1"):
        Sharded(elbo, system.parameters(), ALONE, 0).loss_and_grads(
            system.model, system.guide, [batch, batch]
        )


def test_accumulating_resumes_exactly_and_only_with_as_many_shards(options, tmp_path, weights):
    whole = pyromt.fit("micvae", tmp_path / "whole", **options, accumulate=2)
    run = pyromt.fit("micvae", tmp_path / "run", **options | {"steps": 4}, accumulate=2)
    with pytest.raises(UserError, match="must stay 2"):
        pyromt.fit("micvae", run, resume=True, steps=6, accumulate=1)
    pyromt.fit("micvae", run, resume=True, steps=6, device="cpu")
    assert weights(run) == weights(whole)


def fit_command(name, run, options):
    flags = []
    for key, value in options.items():
        flags += [
            f"--{key.replace('_', '-')}",
            *map(str, value if type(value) is list else [value]),
        ]
    return [*TORCHRUN, Path(__file__).parents[2] / "scripts/fit.py", name, "--out", run, *flags]


def assert_same_weights(run, other):
    ours, theirs = (safetensors.torch.load_file(each / "last.safetensors") for each in (run, other))
    difference = torch.cat([(ours[name] - theirs[name]).flatten() for name in ours])
    assert difference.abs().quantile(0.99) < 1e-5  # Adam magnifies the rounding of a zero gradient


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(("name", "accumulate"), [("micvae", 1), ("aevnmt", 1), ("micvae", 2)])
def test_two_processes_update_as_one_that_accumulates(name, accumulate, options, tmp_path):
    options = options | {"precision": "float32"}
    command = fit_command(name, tmp_path / "two", options | {"accumulate": accumulate})
    done = subprocess.run(command, env=ON_LOOPBACK, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"{tmp_path / 'two'}\n" and done.stderr.count("in 2 processes") == 1
    one = pyromt.fit(name, tmp_path / "one", **options, accumulate=2 * accumulate)
    assert_same_weights(tmp_path / "two", one)


@on_linux
@pytest.mark.slow
def test_a_running_baseline_is_the_same_however_shards_are_divided(files, tmp_path):
    options = files | {"width": 8, "vocabulary_size": 400, "batch_tokens": 128, "warmup": 2}
    options |= {"steps": 3, "estimator": "baseline", "device": "cpu", "precision": "float32"}
    subprocess.run(fit_command("bitvector", tmp_path / "two", options), env=ON_LOOPBACK, check=True)
    one = pyromt.fit("bitvector", tmp_path / "one", **options, accumulate=2)
    assert_same_weights(tmp_path / "two", one)


@on_linux
@pytest.mark.slow
def test_a_killed_worker_stops_the_job_and_it_resumes(options, tmp_path):
    options, run = options | {"precision": "float32", "patience": 0}, tmp_path / "two"
    command = fit_command("micvae", run, options | {"steps": 100_000})
    with subprocess.Popen(command, env=ON_LOOPBACK, stderr=subprocess.DEVNULL) as job:
        try:
            deadline = time.monotonic() + 300
            while not (
                (run / "settings.json").exists() and Run(run).read_state()["progress"]["step"]
            ):
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            tasks = Path(f"/proc/{job.pid}/task").glob("*/children")
            workers = [int(pid) for task in tasks for pid in task.read_text().split()]
            os.kill(max(workers), signal.SIGKILL)
            assert job.wait(120) != 0
        finally:
            job.terminate()
    steps = {"steps": Run(run).read_state()["progress"]["step"] + 2}
    subprocess.run([*fit_command("micvae", run, steps), "--resume"], env=ON_LOOPBACK, check=True)
    assert_same_weights(
        run, pyromt.fit("micvae", tmp_path / "one", **options | steps, accumulate=2)
    )


@on_linux
@pytest.mark.slow
def test_the_leader_alone_speaks_of_a_mistake(options, tmp_path):
    command = fit_command("transformer", tmp_path / "run", options | {"train": ["none", "none"]})
    done = subprocess.run(command, env=ON_LOOPBACK, capture_output=True, text=True, timeout=300)
    assert done.returncode and done.stderr.count("pyromt: ") == 1 and "--resume" not in done.stderr
