"""The `pyromt` command. Nothing here imports torch until a command needs it."""

import io
import os
import sys
from importlib import import_module

from pyromt.errors import Interrupted, UserError

# Each command is the function of that name, with a trailing underscore, in its module.
COMMANDS = {
    "list": ("fit", "Show the built-in systems."),
    "fit": ("fit", "Train a system into a run folder."),
    "translate": ("predict", "Translate lines by beam search or by sampling."),
    "mbr": ("mbr", "Choose among each source's candidates by minimum Bayes risk."),
    "parse": ("predict", "Give each tokenised sentence's tree."),
    "classify": ("predict", "Give each text's label, and the words that it rests on."),
    "score": ("predict", "Give the log-probability of each line or pair of lines."),
    "evaluate": ("predict", "Give BLEU, chrF, perplexity, AER, F1 or accuracy."),
    "sample": ("explore", "Draw sentences or pairs from the prior, or between two sentences."),
    "codes": ("explore", "Give each line's latent code."),
    "probe": ("explore", "Classify lines by their codes, beside a control."),
    "judge": ("explore", "Give the forward and reverse perplexity of a run's samples."),
    "report": ("report", "Criticise runs, or any systems' output, on one page."),
    "align": ("align", "Link the words of sentence pairs."),
    "aer": ("align", "Score word links against gold ones."),
}


def main(arguments: list[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        if command in ("-h", "--help"):
            print(_usage())
        elif command in COMMANDS:
            getattr(import_module(f"pyromt.cli.{COMMANDS[command][0]}"), f"{command}_")(rest)
        else:
            raise UserError(f"There is no command {command!r}. Use {', '.join(COMMANDS)}.")
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"pyromt: {error}")
    except Interrupted as interruption:
        print(f"pyromt: {interruption}", file=sys.stderr)
        sys.exit(128 + interruption.signal_number)
    except KeyboardInterrupt:
        print("pyromt: Stopped.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        _discard_output()
        sys.exit(141)
    except OSError as error:  # such as a full disk behind `> file`
        _discard_output()
        sys.exit(f"pyromt: {error}")


def _discard_output() -> None:
    """Python would try to write it again on exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
    return f"usage: pyromt COMMAND ...\n\n{commands}\n\n`pyromt COMMAND --help` lists its flags."
