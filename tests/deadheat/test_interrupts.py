"""A request to stop is heeded wherever it finds the program."""

import signal
import sys
import time
import weakref

import pytest

from deadheat.race.interrupts import stop_signals_interrupt

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def in_a_weak_references_callback(action):
    """As at the end of every import."""
    doomed = set()
    reference = weakref.ref(doomed, lambda _: action())
    del doomed
    assert reference() is None


def in_a_destructor(action):
    type("Doomed", (), {"__del__": lambda _: action()})()


def in_a_dropped_generator(action):
    def generate():
        try:
            yield
        finally:
            action()

    next(generate())


@pytest.fixture(autouse=True)
def without_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("place", [in_a_weak_references_callback, in_a_destructor, in_a_dropped_generator])
def test_a_signal_that_lands_where_python_drops_errors_still_ends_a_wait_once(number, place):
    with stop_signals_interrupt():
        with pytest.raises(KeyboardInterrupt):
            place(lambda: signal.raise_signal(number))
            time.sleep(20)
        time.sleep(0.3)  # A second one would cut the cleaning up short.


def test_a_dropped_interrupt_is_not_lost_when_the_work_ends_first():
    with pytest.raises(KeyboardInterrupt), stop_signals_interrupt():
        in_a_destructor(lambda: signal.raise_signal(signal.SIGTERM))


def test_other_dropped_errors_and_the_callers_handlers_are_left_as_they_were(monkeypatch):
    dropped = []
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: dropped.append(unraisable.exc_type))
    before = [sys.unraisablehook, *map(signal.getsignal, SIGNALS)]
    with stop_signals_interrupt():
        in_a_destructor(lambda: 1 / 0)
    assert dropped == [ZeroDivisionError]
    assert [sys.unraisablehook, *map(signal.getsignal, SIGNALS)] == before
