"""Writes to MLflow in the background, and holds the writes while it is down, so that no trial waits."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from sweep.credentials import without_credentials
from trainables.errors import first_line

_RETRY_SECONDS = 5
_CLOSING_SECONDS = 1


class Mirror:
    """`connect` runs first and after each failure. A write must be safe to repeat."""

    def __init__(
        self, connect: Callable[[], None], on_failure: Callable[[str], None], turn: threading.Lock
    ) -> None:
        """Mirrors that share a `turn` write one at a time, or SQLite would refuse them."""
        self.error: str | None = None  # why it is behind
        self._connect, self._on_failure, self._turn = connect, on_failure, turn
        self._writes: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._failures = 0
        self._closed = False
        # A daemon, since a silent server must not hold up the exit.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, write: Callable[[], None]) -> None:
        with self._changed:
            self._writes.append(write)
            self._changed.notify_all()

    def catch_up(self, seconds: float | None = None) -> None:
        """Wait until all is written, or an attempt that began after this call has failed."""
        with self._changed:
            hopeless = self._failures + 2
            self._hurry.set()
            self._changed.wait_for(lambda: not self._writes or self._failures >= hopeless, seconds)
            self._hurry.clear()

    def drop_waiting(self) -> None:
        """The next command finds in the ledger what these would have written."""
        with self._changed:
            while len(self._writes) > 1:
                self._writes.pop()

    def close(self) -> None:
        """No write begins after this, or it could repeat one of the next sweep in this folder."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._hurry.set()
        self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        connected = False
        while write := self._next():
            try:
                with self._turn:
                    if self._closed:
                        return
                    if not connected:
                        self._connect()
                        connected = True
                        continue
                    write()
            except Exception as error:  # each store raises its own kinds
                connected = False
                self._note_failure(error)
                self._hurry.wait(_RETRY_SECONDS)
                continue
            with self._changed:
                self.error = None
                self._writes.popleft()
                self._changed.notify_all()

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._writes or self._closed)
            return None if self._closed else self._writes[0]

    def _note_failure(self, error: Exception) -> None:
        reason = without_credentials(first_line(error))
        if not self.error:
            logging.getLogger(__name__).warning("MLflow failed: %s", reason)
            self._on_failure(reason)
        with self._changed:
            self.error = reason
            self._failures += 1
            self._changed.notify_all()
