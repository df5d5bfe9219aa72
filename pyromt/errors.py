"""Mistakes that a user can mend, and how to list the lines at fault."""

import signal
from collections.abc import Sequence


class UserError(ValueError):
    """The message names the cause and the remedy; the command line prints it alone."""


class Diverged(UserError):
    def __str__(self) -> str:
        return (
            "The model's probabilities are not finite: its training diverged. Start a new run "
            "with a lower --learning-rate."
        )


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, message: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def name_lines(numbers: Sequence[int], most: int = 10, item: str = "line") -> str:
    """Line numbers for a message, such as "lines 3, 8 and 40 more"."""
    listed = ", ".join(map(str, numbers[:most]))
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"{item}{'s' if len(numbers) > 1 else ''} {listed}{rest}"
