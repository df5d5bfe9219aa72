"""The one SVI loop."""

import math
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import pyro
from pyro.infer import SVI
from tqdm.auto import tqdm

from pyromt.data.batch import Batch
from pyromt.data.corpus import Corpus
from pyromt.errors import Interrupted, UserError
from pyromt.hardware import random_state, seeded, set_random_state
from pyromt.infer import FusedAdamW, NotFinite
from pyromt.messages import log
from pyromt.systems.system import Metrics, System
from pyromt.train.average import Average
from pyromt.train.options import Training
from pyromt.train.run import Run, set_weights, weights_of

_FAILURES_IN_A_ROW = 5
_SAVE_WITHIN_SECONDS = 600


@dataclass
class Progress:
    """Everything that a resumed run needs besides tensors, in plain types."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    tokens: int = 0
    seconds: float = 0.0
    validated_at: int = 0
    best: Metrics = field(default_factory=dict)
    stale_validations: int = 0
    window: dict[str, float] = field(default_factory=dict)
    """Sums since the last training record."""
    records: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self, system: System, corpus: Corpus, valid: Corpus, training: Training, run: Run
    ) -> None:
        self.system, self.corpus, self.valid = system, corpus, valid
        self.training, self.run = training, run
        self.elbo = system.elbo()
        self.elbo.terms.to(system.device)
        self.optimiser = FusedAdamW(
            system.parameters(),
            training.learning_rate,
            training.warmup,
            training.weight_decay,
            # The ELBO is summed over the batch, so the limit grows with it.
            training.clip_norm * training.batch_tokens,
        )
        self.svi = SVI(system.model, system.guide, self.optimiser, self.elbo)
        self.average = Average(system, training.average)
        self.progress = Progress()
        self._started = self._saved = time.monotonic()
        self._validation_seconds = 0.0
        self._failures = 0

    def train(self, started: float) -> None:
        """Runs to the end of the budget. `started` is when this call's preparation began."""
        self._started = started - self.progress.seconds
        if self.progress.step and (reason := self._reason_to_stop()):
            log.warning(f"Nothing is left to train: {reason}, counting from the run's start.")
        self.system.train()
        steps, batches = self.training.steps, self._batches()
        with (
            _noting_signals() as signals,
            pyro.validation_enabled(False),
            tqdm(total=steps, initial=self.progress.step, unit="step", disable=None) as bar,
        ):
            while not (reason := self._reason_to_stop()) and not signals:
                self._step(next(batches), bar)
                if self._failures:  # the weights may have diverged, so keep the saved ones
                    continue
                if self.progress.step % self.training.validate_every == 0:
                    self._validate()
                elif time.monotonic() - self._saved > _SAVE_WITHIN_SECONDS:
                    self.save()
            if not reason:
                self.save()
                raise Interrupted(
                    f"Stopped at step {self.progress.step:,} and saved. "
                    f"Continue with --out {self.run.folder} --resume.",
                    signals[0],
                )
            if self.progress.validated_at != self.progress.step or not self.progress.best:
                self._validate()
        log.info(f"Stopped: {reason}. The best weights are from step {self.progress.best['step']}.")
        for finding in self.system.diagnose(self.progress.best):
            log.warning(finding)

    def save(self) -> None:
        """The resume state holds its own weights, so a kill between two files mixes nothing up."""
        self.progress.seconds = time.monotonic() - self._started
        self.run.write_weights(self.system, "last")
        if not self.progress.best:
            self.run.write_weights(self.system, "best")
        self.run.write_metrics(self.progress.records)
        self.run.write_state(
            {
                "weights": weights_of(self.system),
                "optimiser": self.optimiser.get_state(),
                "elbo": self.elbo.state_dict(),
                "average": self.average.state_dict(),
                "random": random_state(self.system.device),
                "progress": asdict(self.progress),
            }
        )
        self._saved = time.monotonic()

    def restore(self) -> None:
        with self.run.reading_state() as state:
            set_weights(self.system, state["weights"])
            self.optimiser.set_state(state["optimiser"])
            self.elbo.load_state_dict(state["elbo"])
            self.average.load_state_dict(state["average"])
            set_random_state(state["random"], self.system.device)
            self.progress = Progress(**state["progress"])

    def _batches(self) -> Iterator[Batch]:
        progress, training = self.progress, self.training
        while True:
            for batch in self.corpus.batches(
                training.batch_tokens,
                seed=(training.seed, progress.epoch),
                start=progress.batch,
                device=self.system.device,
            ):
                progress.batch += 1
                yield batch
            progress.epoch, progress.batch = progress.epoch + 1, 0

    def _step(self, batch: Batch, bar: tqdm) -> None:
        progress = self.progress
        progress.step += 1
        bar.update()
        try:
            loss: Any = self.svi.step(batch)
        except NotFinite as error:
            self._failures += 1
            if self._failures == _FAILURES_IN_A_ROW:
                raise UserError(
                    f"{error} That is {_FAILURES_IN_A_ROW} steps in a row, so training stops. The "
                    "last checkpoint is intact. Start a new run with a lower --learning-rate."
                ) from None
            log.warning(f"{error} The update was skipped.")
            return
        self._failures = 0
        self.average.update(progress.step)
        progress.tokens += batch.tokens
        window = Counter(progress.window)
        window.update(self.elbo.report, loss=loss, sentences=len(batch))
        progress.window = dict(window)
        if progress.step % self.training.log_every == 0:
            bar.set_postfix(self._record_training())

    def _record_training(self) -> dict[str, float]:
        """Records the mean of each part of the objective, a sentence, since the last record."""
        sums, self.progress.window = self.progress.window, {}
        sentences = sums.pop("sentences")
        means = {name: total / sentences for name, total in sums.items()}
        self._record("train", {"learning_rate": self.optimiser.learning_rate, **means})
        return {name: mean for name, mean in means.items() if name.startswith(("loss", "kl."))}

    def _record(self, split: str, values: Metrics) -> Metrics:
        progress = self.progress
        record = {
            "split": split,
            "step": progress.step,
            "epoch": progress.epoch,
            "tokens": progress.tokens,
            "seconds": time.monotonic() - self._started,
            **values,
        }
        progress.records.append(record)
        return record

    def _validate(self) -> None:
        began, progress = time.monotonic(), self.progress
        with self.average.applied(), seeded(0, self.system.device):
            metrics = self.system.validate(*self.valid.sides)
            record = self._record("valid", metrics)
            gain = self._merit(record) - self._merit(progress.best)
            # On a tie the later weights win, but patience still runs out.
            progress.stale_validations = 0 if gain > 0 else progress.stale_validations + 1
            if gain >= 0 or not progress.best:
                progress.best = record
                self.run.write_weights(self.system, "best")
        progress.validated_at = progress.step
        self.save()
        numbers = (f"{key} {value:.2f}" for key, value in metrics.items() if type(value) is float)
        log.info(f"step {progress.step}: {', '.join(numbers)}")
        self._validation_seconds = time.monotonic() - began

    def _merit(self, record: Metrics) -> float:
        """More is better. NaN is worst, or nothing could ever beat it."""
        name, sign = self.system.criterion
        value = record.get(name, math.nan)
        return -math.inf if math.isnan(value) else sign * value

    def _reason_to_stop(self) -> str | None:
        training, progress = self.training, self.progress
        seconds = time.monotonic() - self._started + self._validation_seconds
        if training.steps and progress.step >= training.steps:
            return f"--steps {training.steps} reached"
        if training.minutes and seconds >= 60 * training.minutes:
            return f"--minutes {training.minutes:g} reached"
        if training.patience and progress.stale_validations >= training.patience:
            return f"no better {self.system.criterion[0]} within --patience {training.patience}"
        return None


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Lets the step in hand finish after Ctrl-C or SIGTERM. A second one acts as usual."""
    received: list[int] = []
    usual: dict[int, Any] = {}

    def note(number: int, frame: Any) -> None:
        received.append(number)
        signal.signal(number, usual[number])

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            usual[number] = signal.signal(number, note) or signal.SIG_DFL
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
