"""The loop with a run folder around it: validation, averaging, saving and resuming."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any

from pyromt.data.corpus import Corpus
from pyromt.errors import Interrupted
from pyromt.hardware import random_state, seeded, set_random_state
from pyromt.messages import log
from pyromt.processes import ALONE, Team
from pyromt.systems.system import Metrics, System
from pyromt.train.average import Average
from pyromt.train.board import Board
from pyromt.train.loop import Loop, Progress
from pyromt.train.options import Training
from pyromt.train.run import Run, set_weights, weights_of

_SAVE_WITHIN_SECONDS = 600


class Trainer(Loop):
    def __init__(
        self,
        system: System,
        corpus: Corpus,
        valid: Corpus,
        training: Training,
        run: Run,
        team: Team = ALONE,
    ) -> None:
        super().__init__(system, corpus, training, team)
        self.valid, self.run = valid, run
        self.average = Average(system, training.average)
        self._board = Board(run.folder) if training.tensorboard and team.leads else None
        self._saved = time.monotonic()

    def train(self, started: float) -> None:
        """Runs to the end of the budget. `started` is when this call's preparation began."""
        self._started = started - self.progress.seconds
        if self.progress.step and (reason := self.reason_to_stop()):
            log.warning(f"Nothing is left to train: {reason}, counting from the run's start.")
        board = self._board.open(self.progress.step) if self._board else nullcontext()
        with _noting_signals(self.signals), board, closing(self.steps()) as steps:
            for updated in steps:
                if updated:  # otherwise the weights may have diverged, so keep the saved ones
                    self._after_update()
            if not (reason := self.reason_to_stop()):
                self.save()
                raise Interrupted(
                    f"Stopped at step {self.progress.step:,} and saved. "
                    f"Continue with --out {self.run.folder} --resume.",
                    self.signals[0] if self.signals else signal.SIGTERM,
                )
            if self.progress.validated_at != self.progress.step or not self.progress.best:
                self._validate()
        log.info(f"Stopped: {reason}. The best weights are from step {self.progress.best['step']}.")
        for finding in self.system.diagnose(self.progress.best):
            log.warning(finding)

    def follow(self) -> None:
        """Takes the leader's steps with it, and writes nothing. The leader keeps the time."""
        self.training = replace(self.training, minutes=None, patience=0)
        with _noting_signals(self.signals):
            for _ in self.steps():
                pass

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

    def _after_update(self) -> None:
        self.average.update(self.progress.step)
        if self.progress.step % self.training.validate_every == 0:
            self._validate()
        elif time.monotonic() - self._saved > _SAVE_WITHIN_SECONDS:
            self.save()

    def _validate(self) -> None:
        began, progress = time.monotonic(), self.progress
        with self.average.applied(), seeded(0, self.system.device):
            metrics = self.system.validate(*self.valid.sides, **self.valid.layout)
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
        self._seconds_in_reserve = time.monotonic() - began

    def _record(self, split: str, values: Metrics) -> Metrics:
        if self._board:
            self._board.add(split, self.progress.step, values)
        return super()._record(split, values)

    def _merit(self, record: Metrics) -> float:
        """More is better. NaN is worst, or nothing could ever beat it."""
        name, sign = self.system.criterion
        value = record.get(name, math.nan)
        return -math.inf if math.isnan(value) else sign * value


@contextmanager
def _noting_signals(received: list[int]) -> Iterator[None]:
    """Lets the step in hand finish after Ctrl-C or SIGTERM. A second one acts as usual."""
    usual: dict[int, Any] = {}

    def note(number: int, frame: Any) -> None:
        received.append(number)
        signal.signal(number, usual[number])

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            usual[number] = signal.signal(number, note) or signal.SIG_DFL
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
