"""The one SVI loop."""

import time
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyro
from pyro.infer import SVI
from tqdm.auto import tqdm

from pyromt.data.batch import Batch
from pyromt.data.corpus import Corpus
from pyromt.errors import UserError
from pyromt.infer import FusedAdamW, NotFinite
from pyromt.messages import log
from pyromt.processes import ALONE, Team
from pyromt.systems.system import Metrics, System
from pyromt.train.options import Training
from pyromt.train.shards import Sharded

_FAILURES_IN_A_ROW = 5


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


class Loop:
    """Steps a system through a corpus until its budget is spent."""

    def __init__(
        self, system: System, corpus: Corpus, training: Training, team: Team = ALONE
    ) -> None:
        self.system, self.corpus, self.training, self.team = system, corpus, training, team
        self.shards = team.size * training.accumulate
        self.elbo, self.optimiser = system.own_update() or (system.elbo(), self._adam())
        self.elbo.terms.to(system.device)
        self.svi = SVI(system.model, system.guide, self.optimiser, *self._losses())
        self.signals: list[int] = []
        """Any that asks for a stop after the step in hand."""
        self.progress = Progress()
        self._started = time.monotonic()
        self._seconds_in_reserve = 0.0
        self._failures = 0

    def steps(self) -> Generator[bool]:
        """Yields, after each step, whether its update was applied."""
        self.system.train()
        steps, batches = self.training.steps, self._batches()
        hidden = None if self.team.leads else True
        with (
            pyro.validation_enabled(False),
            tqdm(total=steps, initial=self.progress.step, unit="step", disable=hidden) as bar,
        ):
            while not self.team.any(bool(self.signals or self.reason_to_stop())):
                self._step([*islice(batches, self.shards)], bar)
                yield not self._failures

    def reason_to_stop(self) -> str | None:
        training, progress, epochs = self.training, self.progress, self.system.epochs
        seconds = time.monotonic() - self._started + self._seconds_in_reserve
        if training.steps and progress.step >= training.steps:
            return f"--steps {training.steps} reached"
        if training.minutes and seconds >= 60 * training.minutes:
            return f"--minutes {training.minutes:g} reached"
        if training.patience and progress.stale_validations >= training.patience:
            return f"no better {self.system.criterion[0]} within --patience {training.patience}"
        budgeted = training.steps or training.minutes
        if epochs and not budgeted and progress.tokens >= epochs * self.corpus.tokens:
            return f"--epochs {epochs:g} reached"
        return None

    def _losses(self) -> tuple[Any, ...]:
        if self.shards == 1:
            return (self.elbo,)
        if not isinstance(self.optimiser, FusedAdamW):
            name = type(self.system).__name__
            raise UserError(f"{name} trains in one process, without torchrun or --accumulate.")
        if self.elbo.extra_steps and self.training.accumulate > 1:
            raise UserError("PPO's extra steps reuse one batch. Leave out --accumulate.")
        sharded = Sharded(self.elbo, self.system.parameters(), self.team, self.training.seed)
        return self.elbo.loss, sharded.loss_and_grads

    def _adam(self) -> FusedAdamW:
        training = self.training
        return FusedAdamW(
            self.system.parameters(),
            training.learning_rate,
            training.warmup,
            training.weight_decay,
            # The ELBO is summed over the batch, so the limit grows with it.
            training.clip_norm * training.batch_tokens * self.shards,
        )

    def _batches(self) -> Iterator[Batch]:
        progress, training = self.progress, self.training
        while True:
            for batch in self.corpus.batches(
                training.batch_tokens,
                mixed=self.system.mixed_batches,
                seed=(training.seed, progress.epoch),
                start=progress.batch,
            ):
                progress.batch += 1
                yield batch
            progress.epoch, progress.batch = progress.epoch + 1, 0

    def _step(self, batches: list[Batch], bar: tqdm) -> None:
        """Every process walks through all the batches, and so keeps the same count."""
        progress, each = self.progress, self.training.accumulate
        own = [batch.to(self.system.device) for batch in batches[self.team.rank * each :][:each]]
        given = own[0] if self.shards == 1 else own
        progress.step += 1
        bar.update()
        try:
            loss: Any = self.svi.step(given)
            for _ in self.elbo.revisits():
                self.svi.step(given)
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
        progress.tokens += sum(batch.tokens for batch in batches)
        window = Counter(progress.window)
        window.update(self.elbo.report, loss=loss, sentences=sum(map(len, own)))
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
