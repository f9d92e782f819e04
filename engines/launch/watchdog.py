"""Notices during a step that its engine has died or frozen, so that request after request need not time out.

An engine has died if it ended, was restarted or stays frozen, or if requests went unanswered and its health route then
gives no answer of any status. One that refuses, drops or times out some requests and goes on with others has not.
"""

import contextlib
import threading

from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.replicas import Replicas
from deadheat.loadgen.common.pauses import awake_s

_QUIET_S = 5


class Watchdog:
    """It looks at the engine only while no request is answered, so a step that is going well is not touched."""

    def __init__(self, replicas: Replicas) -> None:
        self._replicas = replicas
        self._answered = self._unanswered_by_then = 0
        self._quiet_since = awake_s()
        self._look: threading.Thread | None = None
        self._found_dead = False

    def gives_up(self, answered: int, unanswered: int) -> bool:
        """Takes the step's counts so far, and never blocks. Once it is true, the replicas' `raise_if_dead` says why."""
        now = awake_s()
        if answered > self._answered:
            self._answered, self._unanswered_by_then, self._quiet_since = answered, unanswered, now
        elif now - self._quiet_since >= _QUIET_S and not (self._look and self._look.is_alive()):
            self._quiet_since = now
            ask = unanswered > self._unanswered_by_then
            self._look = threading.Thread(target=self._examine, args=[ask], daemon=True)
            self._look.start()
        return self._found_dead

    def _examine(self, ask: bool) -> None:
        answered = self._answered
        try:
            self._replicas.raise_if_dead()
            # A server with one thread answers nothing while it writes a long reply, so it is asked only after timeouts.
            if ask:
                with contextlib.suppress(RuntimeError):  # The launch has ended meanwhile, and closed its client.
                    self._replicas.raise_if_silent(unless=lambda: self._answered > answered)
        except EngineError:
            self._found_dead = True
