"""Makes every request to stop end the same way as Ctrl-C, so that one path cleans up."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

_REPEAT_WITHIN_S = 0.1


@contextlib.contextmanager
def stop_signals_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    for number, handler in before.items():
        if not (number == signal.SIGHUP and handler == signal.SIG_IGN):  # nohup
            signal.signal(number, signal.default_int_handler)
    try:
        with _dropped_interrupts_repeated():
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _dropped_interrupts_repeated() -> Iterator[None]:
    """Python drops whatever is raised in a finalizer, and one runs at the end of every import."""
    report, main_thread, over = sys.unraisablehook, threading.get_ident(), threading.Event()
    dropped = False

    def note(unraisable: "sys.UnraisableHookArgs") -> None:
        nonlocal dropped
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            dropped = True  # No call may follow: the repeat could land in it, and be dropped too.
        else:
            report(unraisable)

    def repeat() -> None:
        nonlocal dropped
        while not over.wait(_REPEAT_WITHIN_S):
            if dropped:
                dropped = False
                signal.pthread_kill(main_thread, signal.SIGINT)  # A real signal, so that it also ends a sleep.

    repeater = threading.Thread(target=repeat, daemon=True)
    try:
        sys.unraisablehook = note
        repeater.start()
        yield
    finally:
        sys.unraisablehook = report
        over.set()
    repeater.join()
    if dropped:
        raise KeyboardInterrupt
