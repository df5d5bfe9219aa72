import errno
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from itertools import count

import pytest

import pyromt
from pyromt import UserError
from pyromt.errors import Interrupted
from pyromt.train.run import Run

KILLED_WHILE_SAVING = """
import json, os, signal, sys
import pyromt

def fsync(descriptor):
    folder = sys.argv[1]
    if {"settings.json", "resume.pt.partial"} <= set(os.listdir(folder)):
        os.ftruncate(descriptor, 1000)
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = fsync
pyromt.fit("micvae", sys.argv[1], **json.loads(sys.argv[2]))
"""


def history(run):
    return [record | {"seconds": None} for record in Run(run).metrics()]


def fill_disk_at(monkeypatch, write):
    writes = count(1)

    def fsync(descriptor):
        if next(writes) == write:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 3), (signal.SIGTERM, 5)])
def test_a_signal_saves_and_resuming_matches_a_run_left_alone(
    number, step, options, finished, tmp_path, before_steps, weights
):
    usual = signal.getsignal(number)
    before_steps({step}, lambda _: signal.raise_signal(number))
    with pytest.raises(Interrupted, match=f"step {step} and saved.*--resume") as stop:
        pyromt.fit("micvae", tmp_path, **options)
    assert stop.value.signal_number == number and signal.getsignal(number) == usual
    assert weights(tmp_path) != weights(finished)
    pyromt.load(tmp_path)

    pyromt.fit("micvae", tmp_path, resume=True, device="cpu")
    assert weights(tmp_path) == weights(finished)
    assert history(tmp_path) == history(finished)


def test_a_second_ctrl_c_stops_at_once_and_leaves_a_checkpoint(
    options, finished, tmp_path, before_steps, weights, monkeypatch
):
    before_steps({5}, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt) as stop:
        pyromt.fit("micvae", tmp_path, **options)
    assert stop.type is KeyboardInterrupt
    monkeypatch.undo()
    pyromt.fit("micvae", tmp_path, resume=True, device="cpu")
    assert weights(tmp_path) == weights(finished)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_during_a_save_loses_only_the_steps_since_the_last(
    options, finished, tmp_path, weights
):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path, json.dumps(options)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    for checkpoint in ("best", "last"):
        pyromt.load(tmp_path, checkpoint=checkpoint)
    pyromt.fit("micvae", tmp_path, resume=True, device="cpu")
    assert weights(tmp_path) == weights(finished)
    assert not list(tmp_path.glob("*.partial"))


# Starting a run takes six writes, and these are the four of its first validation.
@pytest.mark.parametrize("write", [7, 8, 9, 10])
def test_a_full_disk_leaves_a_run_that_resumes(
    write, options, finished, tmp_path, weights, monkeypatch
):
    fill_disk_at(monkeypatch, write)
    with pytest.raises(UserError, match="No space left.*--resume"):
        pyromt.fit("micvae", tmp_path, **options)
    assert not list(tmp_path.glob("*.partial"))
    for checkpoint in ("best", "last"):
        pyromt.load(tmp_path, checkpoint=checkpoint)
    pyromt.fit("micvae", tmp_path, resume=True, device="cpu")
    assert weights(tmp_path) == weights(finished)


def test_a_run_that_never_started_leaves_its_folder_free(options, tmp_path, monkeypatch):
    fill_disk_at(monkeypatch, 6)
    with pytest.raises(UserError, match=r"No space left on device\.$"):
        pyromt.fit("micvae", tmp_path, **options)
    pyromt.load(pyromt.fit("micvae", tmp_path, **options))


@pytest.mark.skipif(sys.platform == "win32", reason="the lock file cannot be shared")
def test_a_run_in_training_refuses_a_second_trainer_but_can_be_read(
    options, finished, tmp_path, before_steps, contents, weights
):
    def intrude(_):
        # The lock belongs to an open file, so it holds against this process as against another.
        before = contents(tmp_path)
        with pytest.raises(UserError, match="Another process"):
            pyromt.fit("micvae", tmp_path, resume=True, steps=99)
        pyromt.load(tmp_path)
        unchanged.append(contents(tmp_path) == before)

    unchanged = []
    before_steps({6}, intrude)
    pyromt.fit("micvae", tmp_path, **options)
    assert unchanged == [True]
    assert weights(tmp_path) == weights(finished)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_twenty_kills_at_random_moments_leave_a_run_that_loads(options, tmp_path):
    """It saves at every step, so that many of the kills fall inside a save."""
    options = options | {"train": options["train"][:1], "valid": options["valid"][:1]}
    options = {key: options[key] for key in options.keys() - {"heads", "feed_forward"}}
    run = pyromt.fit("lm", tmp_path, **options | {"validate_every": 1, "patience": 0})
    (context := multiprocessing.get_context("forkserver")).set_forkserver_preload(
        ["pyromt.train.job"]
    )
    generator, reached = random.Random(0), []
    for _ in range(20):
        written = (run / "resume.pt").stat().st_mtime_ns
        job = context.Process(target=pyromt.fit, args=("lm", run, True), kwargs={"steps": 10**6})
        job.start()
        while (run / "resume.pt").stat().st_mtime_ns == written and job.is_alive():
            time.sleep(0.01)
        time.sleep(generator.random() / 4)
        job.kill()
        job.join()
        assert job.exitcode == -signal.SIGKILL
        for checkpoint in ("best", "last"):
            pyromt.load(run, checkpoint=checkpoint)
        reached.append(Run(run).read_state()["progress"]["step"])
    assert reached == sorted(set(reached))
