import contextlib
import socket
import struct
import time

import pytest

from loadgen.intake.acks import Acks
from tests.doubles.ring import Rig, needs_ring
from tests.doubles.server import STREAM_HEAD, chunked, delta

pytestmark = needs_ring
MS = 1_000_000
TOKEN = chunked(delta(content="a"))


@pytest.fixture
def rig():
    with contextlib.closing(Rig()) as rig:
        yield rig


def is_pairing(sock):
    return not sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK)


def segments_sent(sock):
    return struct.unpack_from("136xI", sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 140))[0]


def respond(rig, stream, tokens=30):
    """Gives the ACKs that the tokens cost."""
    before = segments_sent(stream.ours)
    for data in [STREAM_HEAD, *[TOKEN] * tokens]:
        stream.theirs.send(data)
        time.sleep(0.004)
        rig.look()
    rig.parse(release=True)
    return segments_sent(stream.ours) - before


def test_a_server_that_does_not_wait_for_acks_gets_half_as_many(rig):
    tried, following, elsewhere = rig.connect(), rig.connect(), rig.connect(server="another")
    rig.run_until(lambda: respond(rig, tried) and is_pairing(following.ours))
    assert not is_pairing(elsewhere.ours)
    assert any(respond(rig, following) <= 18 for _ in range(10))  # Unless we are held up, and the pairing ends.


def test_a_server_with_nagles_algorithm_is_never_left_waiting_beyond_the_trials(rig):
    tried, spared = rig.connect(nagle=True), rig.connect(nagle=True)
    for _ in range(6):
        respond(rig, tried)
        assert not is_pairing(spared.ours)


@pytest.mark.parametrize(
    ("times_ms", "safe"),
    [
        ([0, 10, 20, 30, 40, 50], True),
        ([0, 10, 50, 60, 70, 80, 90], False),
        ([0, 40, 44, 64, 84, 104], False),
        ([0, 10, 20], False),
        ([-60, -50, -40, -30, -20, -10, 10], False),
    ],
    ids=["steady", "a stall", "a stall at once", "too few", "from before the trial"],
)
def test_a_trial_needs_several_tokens_and_no_stall(rig, times_ms, safe):
    acks, sock, now_ns = Acks(), rig.connect().ours, time.monotonic_ns()
    times_ns = [now_ns + ms * MS for ms in times_ms]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("loadgen.intake.acks.monotonic_ns", lambda: now_ns)
        acks.tokens_begin(sock, times_ns[0])
    acks.tokens_came(sock, times_ns)
    acks.tokens_came(sock, [times_ns[-1] + n * MS for n in range(1, 20)])  # A stall ends the pairing, so all is well.
    assert acks.paired == safe


def test_trials_become_rare(rig):
    acks, sock, trials = Acks(), rig.connect().ours, 0
    for ms in range(0, 60_000, 10):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        acks.tokens_begin(sock, ms * MS)
        trials += is_pairing(sock)
    assert trials == 8
