"""Progress and warnings go to stderr, above any progress bar.

They use the logger "pyromt": set its level to silence them, or replace its handlers.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


log = logging.getLogger("pyromt")
log.addHandler(_AboveBars())
log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def quietly() -> Iterator[None]:
    log.addFilter(nothing := lambda record: False)
    try:
        yield
    finally:
        log.removeFilter(nothing)
