"""Put off Ctrl-C while Python is halfway through changing a bandit."""

# The public module is this one with enums, which make it five times slower.
import _signal as signal  # type: ignore[import-not-found]
import threading
from collections.abc import Callable
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGVTALRM", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class uninterrupted:
    """Any signal's handler may raise, so each is called only once the block is done."""

    _outermost: "uninterrupted | None" = None

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, Any], Any]] = {}
        self._received: dict[int, Any] = {}

    def _receive(self, number: int, frame: Any) -> None:
        """Outside the block it passes signals on, as one may come while handlers are swapped."""
        if uninterrupted._outermost is self:
            self._received[number] = frame
        else:
            self._restore()
            self._handlers[number](number, frame)

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def __enter__(self) -> None:
        # Handlers run in the main thread alone.
        if uninterrupted._outermost or threading.current_thread() is not threading.main_thread():
            return
        try:
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._receive)
        except BaseException:
            self._restore()
            raise
        uninterrupted._outermost = self

    def __exit__(self, *raised: object) -> None:
        if uninterrupted._outermost is self:
            try:
                uninterrupted._outermost = None
                self._restore()
            finally:
                self._deliver()

    def _deliver(self) -> None:
        if self._received:
            number, frame = self._received.popitem()
            try:
                self._handlers[number](number, frame)
            finally:
                self._deliver()
