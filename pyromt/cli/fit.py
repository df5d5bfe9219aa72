"""`pyromt list` and `pyromt fit`."""

from dataclasses import asdict, dataclass, field, make_dataclass
from functools import partial

from pyromt.cli.flags import given, parse
from pyromt.errors import UserError
from pyromt.systems import zoo
from pyromt.train.options import Training


@dataclass
class List:
    """Show the built-in systems."""


@dataclass
class Fit:
    """pyromt fit MODEL [flags]. MODEL is a name from `pyromt list`, or the path of a model's file.

    `pyromt fit MODEL --help` adds that model's own settings.
    """

    out: str | None = None
    """The run folder. By default a fresh one under runs/."""
    resume: bool = False
    """Continue the run in --out, under its saved settings."""
    training: Training = field(default_factory=Training)


def list_(arguments: list[str]) -> None:
    parse(List, "list", arguments)
    catalogue = zoo.catalogue()
    for name, story in catalogue.items():
        print(f"{name:<{max(map(len, catalogue))}}  {story}")


def fit_(arguments: list[str]) -> None:
    if not arguments or arguments[0].startswith("-"):
        if {"-h", "--help"} & {*arguments}:
            parse(Fit, "fit MODEL", ["--help"])
        raise UserError(f"Name a model first: pyromt fit {'|'.join(zoo.catalogue())} [flags].")

    from pyromt.hardware import keep_freed_memory
    from pyromt.processes import Team
    from pyromt.train.job import fit

    model, *flags = arguments
    system = zoo.find(model)
    own = ("model", system.Settings, field(default_factory=system.Settings))
    defaults = partial(Training, **system.training_options)
    training = ("training", Training, field(default_factory=defaults))
    with_model = make_dataclass("FitModel", [training, own], bases=(Fit,))
    parsed = parse(with_model, f"fit {model}", flags, f"Train {system.__name__}.")
    # Defaults depend on whether this is the demo or a resumed run, so only typed flags go on.
    options = given(asdict(parsed.training) | asdict(parsed.model), flags)
    keep_freed_memory()
    run = fit(system, parsed.out, parsed.resume, **options)
    if Team.join().leads:
        print(run)
