"""Keeps libraries' messages off the terminal."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TextIO


class _Log(io.TextIOBase):
    """Holds what is written until it is given a file."""

    def __init__(self) -> None:
        self.target: TextIO = io.StringIO()

    def write(self, text: str) -> int:
        # Libraries keep this stream in their handlers, and may write to it as the process exits.
        return len(text) if self.target.closed else self.target.write(text)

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
            log.target = stack.enter_context(path.open("a", buffering=1, encoding="utf-8"))
            held.seek(0)
            log.write(held.read())

        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        logging.getLogger().addHandler(handler)
        stack.callback(logging.getLogger().removeHandler, handler)
        yield write_to
