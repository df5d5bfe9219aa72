import shutil
from pathlib import Path

import pytest

import pyromt
from pyromt import UserError
from pyromt.train.run import Run
from pyromt.train.trainer import Trainer


@pytest.fixture
def trainers(monkeypatch):
    """What `fit` prepared, with the training itself left out."""
    prepared = []
    monkeypatch.setattr(Trainer, "train", lambda trainer, started: prepared.append(trainer))
    return prepared


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        ("micvae", {"dropuot": 0.1}, "no setting 'dropuot'.*dropout"),
        ("micvae", {"dropout": 1.5}, "--dropout must be"),
        ("micvae", {"steps": 2.5}, "--steps must be a whole number"),
        ("micvae", {"precision": "int4"}, "--precision must be one of"),
        ("micvae", {"device": "cuda:99"}, "--device cuda:99"),
        ("micvae", {"train": "one.txt"}, "--train SOURCE TARGET"),
        ("micvae", {"train": ()}, "go with --train"),
        ("micvae", {"target_text": "absent.de"}, "Cannot read absent.de"),
        ("micvae", {"max_length": 1}, "No line .* usable.*--max-length"),
        ("transformer", {"source_text": "more.en"}, "cannot learn from monolingual"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(model, change, message, options, tmp_path):
    with pytest.raises(UserError, match=message):
        pyromt.fit(model, tmp_path / "run", **options | change)
    assert not list(tmp_path.iterdir())


def test_an_existing_run_is_left_as_it_is(run, options, contents):
    before = contents(run)
    with pytest.raises(UserError, match="already exists.*--resume"):
        pyromt.fit("micvae", run, **options)
    assert contents(run) == before


@pytest.mark.parametrize("out", [".", "notes.txt", "notes.txt/run"])
def test_other_files_are_never_written_over(out, options, tmp_path, contents):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already exists|Cannot write"):
        pyromt.fit("micvae", tmp_path / out, **options)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_without_out_each_run_gets_a_fresh_folder(options, tmp_path, monkeypatch, trainers):
    monkeypatch.chdir(tmp_path)
    folders = [pyromt.fit("vnmt", **options) for _ in range(2)]
    assert folders == [Path("runs/vnmt-1"), Path("runs/vnmt-2")]


def test_without_valid_some_training_text_is_held_out(options, tmp_path, trainers):
    pyromt.fit("micvae", tmp_path, **options | {"valid": ()})
    pyromt.fit("micvae", tmp_path, resume=True)
    first, resumed = trainers
    assert len(first.valid) and not set(first.valid.sides[0]) & set(first.corpus.sides[0])
    assert resumed.valid.sides == first.valid.sides


def test_fifty_sentences_train_under_a_vocabulary_of_8000(options, corpus, tmp_path):
    train = [tmp_path / "en", tmp_path / "de"]
    for path, side in zip(train, corpus.sides, strict=True):
        path.write_bytes("\n".join(side[:50]).encode())
    change = {"train": train, "valid": (), "vocabulary_size": 8000, "steps": 1}
    run = pyromt.fit("transformer", tmp_path / "run", **options | change)
    assert 400 < len(pyromt.load(run).vocabulary) < 8000


@pytest.mark.parametrize(("side", "other"), [("source", "target"), ("target", "source")])
def test_monolingual_text_joins_the_objective(side, other, options, tmp_path):
    text = options["train"][side == "target"]
    pyromt.fit("micvae", tmp_path, **options | {f"{side}_text": text, "steps": 2})
    parts = " ".join(Run(tmp_path).metrics()[0])
    assert side in parts and other not in parts


def test_the_seed_decides_the_weights(options, finished, tmp_path, weights):
    seed = Run(finished).description()["training"]["seed"]
    assert weights(pyromt.fit("micvae", tmp_path, **options, seed=seed + 1)) != weights(finished)


def test_a_budget_in_minutes_replaces_the_demos_steps(small, tmp_path, trainers, monkeypatch):
    demo = pyromt.Corpus.demo
    monkeypatch.setattr(pyromt.Corpus, "demo", lambda split, sides: demo("valid"))  # the smallest
    monkeypatch.setattr(pyromt.find("transformer"), "demo_options", {"steps": 7, "warmup": 3})
    pyromt.fit("transformer", tmp_path, minutes=5, **small)
    training = trainers[0].training
    assert (training.steps, training.minutes, training.warmup) == (None, 5, 3)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        ("micvae", {"dropout": 0.2}, "--dropout 0.1, which cannot change"),
        ("micvae", {"batch_tokens": 99}, "--batch-tokens 1024, which cannot change"),
        ("micvae", {"valid": ()}, "not what .* was trained on"),
        ("dcvae", {}, "a run of MICVAE, not DCVAE"),
    ],
)
def test_a_resumed_run_cannot_become_another(model, change, message, run, contents):
    before = contents(run)
    with pytest.raises(UserError, match=message):
        pyromt.fit(model, run, resume=True, **change)
    assert contents(run) == before


def test_resuming_needs_a_run(tmp_path):
    with pytest.raises(UserError, match="needs --out"):
        pyromt.fit("micvae", resume=True)
    with pytest.raises(UserError, match="not a run"):
        pyromt.fit("micvae", tmp_path, resume=True)


def test_resuming_a_finished_run_says_so(run, options, finished, weights, messages):
    pyromt.fit("micvae", run, resume=True, **options)
    assert "Nothing is left to train: --steps 6" in messages.text
    assert weights(run) == weights(finished)


def test_text_that_has_moved_can_be_named_again(options, tmp_path, trainers):
    copies = [shutil.copy(file, tmp_path) for file in options["train"]]
    run = pyromt.fit("micvae", tmp_path / "run", **options | {"train": copies})
    Path(copies[1]).unlink()
    with pytest.raises(UserError, match="train.de, which is not there now.*--train"):
        pyromt.fit("micvae", run, resume=True)
    pyromt.fit("micvae", run, resume=True, train=options["train"])
    assert Run(run).description()["training"]["train"] == options["train"]


def test_tensorboard_gets_every_record_once_across_a_resume(options, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = pyromt.fit("transformer", tmp_path, **options | {"steps": 4}, tensorboard=True)
    pyromt.fit("transformer", run, resume=True, steps=6)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for split, name in ("train", "loss"), ("valid", "nll"):
        expected = {
            each["step"]: each[name] for each in Run(run).metrics() if each["split"] == split
        }
        found = events.Scalars(f"{split}/{name}")
        assert [each.step for each in found] == [*expected]
        assert [each.value for each in found] == pytest.approx([*expected.values()])
