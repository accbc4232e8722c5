"""Keeps libraries' messages off the terminal."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

from sweep.credentials import without_credentials


class _Log(io.TextIOBase):
    """Holds what is written until it is given a file."""

    def __init__(self) -> None:
        self.target: TextIO = io.StringIO()

    def write(self, text: str) -> int:
        # A full disk, or a library that writes as the process exits, must not hide the real outcome.
        with suppress(OSError, ValueError):
            self.target.write(without_credentials(text))
        return len(text)

    def close_file(self) -> None:
        with suppress(OSError):
            self.target.close()

    def fileno(self) -> int:
        return self.target.fileno()


@contextmanager
def diverted_chatter() -> Iterator[Callable[[Path], None]]:
    """Divert standard output, standard error and logging. Yields a function that names the log file."""
    log = _Log()
    handler = logging.StreamHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with ExitStack() as stack:

        def write_to(path: Path) -> None:
            held = log.target
            log.target = path.open("a", buffering=1, encoding="utf-8")
            stack.callback(log.close_file)
            held.seek(0)
            log.write(held.read())

        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        logging.getLogger().addHandler(handler)
        stack.callback(logging.getLogger().removeHandler, handler)
        yield write_to
