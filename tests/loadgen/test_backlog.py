import math

import pytest

from deadheat.loadgen.transport.backlog import Backlog

MS = 1_000_000


@pytest.fixture
def clock(monkeypatch):
    now_ns = [0]
    monkeypatch.setattr("deadheat.loadgen.transport.backlog.monotonic_ns", lambda: now_ns[0])
    return now_ns


def parsing(done, *names):
    for name in names:
        done.append(name)
        yield


def test_parsing_keeps_its_order_and_comes_before_chores(clock):
    backlog, done = Backlog(), []
    backlog.add_chore(lambda: done.append("chore"))
    backlog.add_parsing(parsing(done, "a", "b"))
    backlog.add_parsing(parsing(done, "c"))
    backlog.finish()
    assert (done, bool(backlog)) == (["a", "b", "c", "chore"], False)


def test_a_chore_does_not_wait_for_ever(clock):
    backlog, done = Backlog(), []
    backlog.add_chore(lambda: done.append("chore"))
    backlog.add_parsing(parsing(done, "a", "b"))
    backlog.step(499 * MS, math.inf)
    backlog.step(501 * MS, 0)
    assert done == ["a", "chore"]


def test_no_chore_is_begun_just_before_a_send(clock):
    def make_a_long_prompt():
        clock[0] += MS // 2

    backlog = Backlog()
    backlog.add_chore(make_a_long_prompt)
    backlog.add_chore(make_a_long_prompt)
    assert backlog.step(clock[0], math.inf)
    assert not backlog.step(clock[0], clock[0] + MS // 4)
    assert backlog.step(clock[0], clock[0] + MS)
    backlog.add_chore(make_a_long_prompt)
    assert backlog.step(clock[0] + 10 * MS, clock[0] + 10.1 * MS), "unless sends are never far enough apart"


@pytest.mark.parametrize("expected", [False, True])
def test_a_long_chore_gets_all_its_room_only_where_such_are_expected(clock, expected):
    def make_a_request_with_a_photo():
        clock[0] += 3 * MS

    backlog = Backlog()
    if expected:
        backlog.expect_long_chores()
    backlog.add_chore(make_a_request_with_a_photo)
    backlog.add_chore(make_a_request_with_a_photo)
    backlog.step(clock[0], math.inf)
    assert backlog.step(clock[0], clock[0] + 2 * MS) is not expected
