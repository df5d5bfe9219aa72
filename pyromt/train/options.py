"""Settings of training, which are the same for every system."""

from dataclasses import dataclass

from pyromt.settings import Count, Natural, Positive, Precision, Settings, Share, Weight


@dataclass(kw_only=True)
class Data(Settings):
    train: tuple[str, ...] = ()
    """Training files: source and target, one text, labelled text, or files and folders of trees.
    Without them, the synthetic demo corpus."""
    valid: tuple[str, ...] = ()
    """Validation files. Without them, 5% of the training pairs, at most 1,000, are held out."""
    source_text: str | None = None
    """Monolingual text in the source language, for a latent system; for rnng, any plain text,
    with --start."""
    target_text: str | None = None
    """Monolingual text in the target language, for a latent system."""
    documents: str | None = None
    """For a document system: each training line's document id, then a tab and any section heading.
    Without it, a blank line on both sides ends a document."""
    valid_documents: str | None = None
    """The same for the validation files."""
    encoding: str = "utf-8"
    """Encoding of all these files."""


@dataclass(kw_only=True)
class Session(Settings):
    """What may change when a run is resumed."""

    steps: Count | None = None
    """Stop after this many updates."""
    minutes: Positive | None = None
    """Stop after this long, preparation and validation included."""
    patience: Natural = 8
    """Stop after this many validations without a new best; 0 never stops early."""
    validate_every: Count = 500
    """Steps between validations, each of which also saves the run."""
    log_every: Count = 100
    """Steps between training records in metrics.jsonl."""
    tensorboard: bool = False
    """Also write every record to the run's folder tensorboard/."""
    accumulate: Count = 1
    """Batches that each process joins into one update, with the objective of one large batch."""
    device: str = "auto"
    """cpu, cuda or cuda:N. By default a GPU if there is one."""
    precision: Precision = "auto"
    """By default bfloat16 where the hardware has it."""


@dataclass(kw_only=True)
class Training(Session, Data):
    start: str | None = None
    """A run to begin from. It gives the weights, the vocabulary and the model's settings."""
    freeze: bool = False
    """Train only the weights that --start does not give."""
    seed: Natural = 1
    """Seeds the weights, the order of the data and all noise."""
    vocabulary_size: Count = 8000
    """The most BPE pieces, for both languages together."""
    batch_tokens: Count = 2048
    """The most pieces on either side of a batch, padding included."""
    learning_rate: Positive = 4e-3
    """The peak, after which the rate falls with the inverse square root of the step."""
    warmup: Count = 400
    """Steps to reach the peak learning rate."""
    weight_decay: Weight = 0.05
    """AdamW's decoupled weight decay."""
    clip_norm: Positive = 1.0
    """The largest gradient norm, for each token of --batch-tokens."""
    average: Share = 0.1
    """Checkpoint averaging: the averaged weights' mean age as a share of training; 0 is off."""
