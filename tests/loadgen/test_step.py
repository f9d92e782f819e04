"""Whole steps, through real workers and sockets."""

import asyncio
import os
import signal
import socket
import ssl
import threading
import time
import tracemalloc
from itertools import count

import psutil
import pytest
import trustme

from deadheat.engines.dialects.openai import OpenAIChat
from deadheat.loadgen.common import limits
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.loadgen.schedule.steps import Schedule, WarmStart
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.recording import read_recording, write_recording
from deadheat.loadgen.workers.spool import Row, append_row, read_rows
from deadheat.loadgen.workers.step import run_step
from deadheat.loadgen.workloads.prose import Prose
from deadheat.loadgen.workloads.synthetic import SyntheticTraffic
from deadheat.loadgen.workloads.traffic import Seeds
from tests.doubles.command import until
from tests.doubles.ring import needs_ring
from tests.doubles.server import STREAM_HEAD, chunked, delta, ending

PROSE = Prose(Tokenizer())
MS = 1_000_000


@pytest.fixture(params=["sockets", pytest.param("ring", marks=needs_ring)])
def drive(tmp_path, request):
    ring = request.param == "ring"

    def drive(server, schedule, prompt=20, cap=4, on_progress=lambda *_: None, **options):
        endpoint = server if isinstance(server, Endpoint) else Endpoint(server.url)
        traffic = SyntheticTraffic(
            prose=PROSE,
            seeds=Seeds("lengths", "text"),
            api="chat",
            prompt_tokens=Lengths.between(prompt, prompt),
            output_tokens=Lengths.between(cap, cap),
        )
        destinations = (Destination(endpoint, OpenAIChat(), "m"),)
        job = Job(
            destinations=destinations, traffic=traffic, schedule=schedule, ring_from=0 if ring else 2**31, **options
        )
        result = run_step(job, tmp_path / "step.parquet", tokenizer=Tokenizer(), on_progress=on_progress)
        assert result.client.io_uring == (ring and not schedule.max_open) or result.status == "failed"
        return result, sorted(read_recording(tmp_path / "step.parquet").to_pylist(), key=lambda row: row["index"])

    return drive


def outcomes(rows):
    return [row["error"] or row["status"] for row in rows]


def workers():
    everyone = psutil.process_iter(["ppid", "cmdline"])
    return [
        p
        for p in everyone
        if p.info["ppid"] == os.getpid() and "deadheat.loadgen.workers.worker" in (p.info["cmdline"] or [])
    ]


@pytest.mark.parametrize("length", [{"requests": 150}, {"seconds": 0.3}])
def test_there_is_no_cap_on_connections(serve, drive, length):
    async def once_all_are_here(exchange):
        while server.peak < 150:
            await asyncio.sleep(0.01)
        await exchange.stream()

    server = serve(once_all_are_here)
    _, rows = drive(server, Schedule(concurrency=150, **length))
    assert outcomes(rows[:150]) == ["ok"] * 150
    assert server.peak == 150


def test_nothing_is_sent_twice(serve, drive):
    async def stumble(exchange):
        match exchange.number:
            case 0:
                await exchange.reply(503, {"error": "busy"})
            case 1:
                await exchange.reply(429, {"error": "slow down"}, "retry-after: 1\r\n")
            case 2:
                exchange.reset()
            case _:
                await exchange.stream()

    server = serve(stumble)
    _, rows = drive(server, Schedule(concurrency=1, requests=10))
    assert outcomes(rows) == ["http_503", "http_429", "disconnected", *["ok"] * 7]
    assert len(server.posts) == 10


def test_a_server_that_hangs_up_after_each_reply_unannounced_loses_no_request(serve, drive):
    async def hang_up_soon(exchange):
        await exchange.stream(gap=0)
        exchange.writer.close()

    _, rows = drive(serve(hang_up_soon), Schedule(concurrency=4, requests=60))
    assert outcomes(rows) == ["ok"] * 60


def test_the_end_marker_frees_the_slot_though_the_socket_stays_open(serve, drive):
    async def linger(exchange):
        await exchange.raw(STREAM_HEAD + chunked(delta(content="a") + ending(1)))
        await exchange.hang()

    _, rows = drive(serve(linger), Schedule(concurrency=1, requests=3), timeout_s=30)
    assert outcomes(rows) == ["ok"] * 3


def test_every_kind_of_stall_is_a_timeout_and_its_socket_is_closed(serve, drive):
    async def stall(exchange):
        if exchange.number:
            await exchange.raw(STREAM_HEAD + chunked(delta(content="a")))
        while exchange.number == 2:
            await exchange.raw(chunked(b": still here\n\n"))
            await asyncio.sleep(0.02)
        await exchange.hang()

    server = serve(stall)
    _, rows = drive(server, Schedule(concurrency=3, requests=3), timeout_s=0.5)
    assert [(row["error"], row["end_ns"] - row["start_ns"]) for row in rows] == [("timeout", 500 * MS)] * 3
    until(lambda: server.open == 0)


def test_the_silence_limit_spares_a_slow_stream_that_keeps_coming(serve, drive):
    server = serve(lambda exchange: exchange.stream(gap=30 if exchange.number else 0.1))
    _, rows = drive(server, Schedule(concurrency=2, requests=2), cap=15, silence_timeout_s=1, timeout_s=20)
    assert sorted(outcomes(rows)) == ["ok", "timeout"]
    assert any("silence_timeout_s" in (row["message"] or "") for row in rows)


def test_tokens_that_wait_to_be_parsed_are_no_silence(serve, drive):
    async def write_and_then_hang(exchange):
        await exchange.raw(STREAM_HEAD)
        for _ in range(12):
            await exchange.raw(chunked(delta(content="a")))
            written_ns.append(time.monotonic_ns())
            await asyncio.sleep(0.03)
        await exchange.hang()

    written_ns = []
    result, (row,) = drive(serve(write_and_then_hang), Schedule(concurrency=1, requests=1), silence_timeout_s=0.15)
    # A busy machine may make the silence come early. Whenever it comes, it must follow every token written by then.
    assert row["error"] == "timeout"
    assert len(row["chunk_ns"]) >= sum(at_ns < result.origin_ns + row["end_ns"] for at_ns in written_ns)
    assert row["end_ns"] - max([row["sent_ns"], *row["chunk_ns"]]) == 150 * MS


def test_a_stall_of_our_own_is_no_silence(serve, drive):
    async def stream_while_the_worker_is_stopped(exchange):
        await exchange.raw(STREAM_HEAD + chunked(delta(content="a")))
        if exchange.number == 99:
            (worker,) = workers()
            worker.suspend()
            threading.Timer(1.4, worker.resume).start()  # Too short to count as a pause.
        for _ in range(25):
            await asyncio.sleep(0.1)
            await exchange.raw(chunked(delta(content="a" * 100)))
        await exchange.raw(chunked(ending(26)))

    server = serve(stream_while_the_worker_is_stopped)
    _, rows = drive(server, Schedule(concurrency=100, requests=100), silence_timeout_s=1.2)
    assert outcomes(rows) == ["ok"] * 100


def test_one_endless_line_fails_its_own_request_only(serve, drive):
    async def endless(exchange):
        if exchange.number:
            return await exchange.stream()
        await exchange.raw(STREAM_HEAD)
        while True:
            await exchange.raw(chunked(b"x" * limits.MIB))

    _, rows = drive(serve(endless), Schedule(concurrency=2, requests=4))
    assert sorted(outcomes(rows)) == ["event_too_large", "ok", "ok", "ok"]


def test_a_request_larger_than_the_socket_buffer_is_written_whole(serve, drive):
    server = serve()
    _, rows = drive(server, Schedule(concurrency=1, requests=1), prompt=1_500_000)
    assert outcomes(rows) == ["ok"]
    assert server.posts[0].prompt.endswith("notes.")


def test_a_closed_port_fails_each_request_and_says_where(drive):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        _, rows = drive(Endpoint(f"http://{address}"), Schedule(concurrency=2, requests=5))
    assert outcomes(rows) == ["connect"] * 5
    assert address in rows[0]["message"]


def test_ipv6(serve, drive):
    if not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    server = serve(host="::1")
    assert outcomes(drive(server, Schedule(concurrency=1, requests=2))[1]) == ["ok"] * 2
    assert server.posts[0].headers["host"] == f"[::1]:{server.port}"


def test_tls_keeps_each_chunks_own_time(serve, drive, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = serve(lambda exchange: exchange.stream(gap=0.1), tls=context)
    _, rows = drive(Endpoint(server.url, ca_file=str(tmp_path / "ca.pem")), Schedule(concurrency=2, requests=4), 50_000)
    assert outcomes(rows) == ["ok"] * 4
    assert all(row["chunk_ns"][-1] - row["start_ns"] > 290 * MS and len(set(row["chunk_ns"])) > 1 for row in rows)


def test_a_timed_step_never_drains_and_outlasts_its_window(serve, drive):
    server = serve(lambda exchange: exchange.stream(gap=0.02))
    result, rows = drive(server, Schedule(concurrency=4, seconds=0.6), cap=20)
    opens, closes = result.window_ns
    assert closes - opens >= 600 * MS
    assert opens >= rows[0]["end_ns"]
    assert opens >= rows[3]["start_ns"] - 50 * MS
    assert rows[3]["start_ns"] > rows[0]["chunk_ns"][10], "the starts are staggered over a lifetime"
    assert {row["status"] for row in rows if row["start_ns"] < closes} == {"ok"}
    assert "cancelled" in outcomes(rows)
    assert 0 not in server.open_after_each_end[: outcomes(rows).count("ok")]
    assert server.peak == 4


def test_a_window_stays_open_for_the_requests_that_it_needs(serve, drive):
    server = serve(lambda exchange: exchange.stream(ttft=0.03))
    result, rows = drive(server, Schedule(concurrency=1, seconds=0.05, min_requests=20, max_seconds=60))
    assert 20 <= sum(result.window_ns[0] <= row["start_ns"] < result.window_ns[1] for row in rows) < 40
    result, _ = drive(server, Schedule(concurrency=1, seconds=0.05, min_requests=9999, max_seconds=0.3))
    assert 300 * MS <= result.window_ns[1] - result.window_ns[0] < 5000 * MS


def test_a_window_holds_whole_requests_however_few(serve, drive):
    server = serve(lambda exchange: exchange.stream(ttft=0.22, gap=0.002))
    result, rows = drive(server, Schedule(concurrency=1, seconds=0.8))
    opens, closes = result.window_ns
    assert {opens, closes} <= {row["end_ns"] for row in rows}
    tokens = sum(opens <= at_ns < closes for row in rows for at_ns in row["chunk_ns"])
    assert tokens == pytest.approx(4 * sum(opens <= row["start_ns"] < closes for row in rows), abs=1)


def test_a_window_at_a_set_rate_holds_whole_gaps_between_arrivals(serve, drive):
    result, rows = drive(serve(), Schedule(arrivals=Steady(2.5, "constant"), seconds=1, warm_start=WarmStart(1, 0.1)))
    opens, closes = result.window_ns
    assert sum(opens <= row["start_ns"] < closes for row in rows) * 400 * MS == closes - opens


def test_every_user_of_a_warm_start_begins(serve, drive):
    server = serve(lambda exchange: exchange.stream(gap=0.07))
    schedule = Schedule(arrivals=Steady(1, "constant"), seconds=1, warm_start=WarmStart(2, 1.5))
    _, rows = drive(server, schedule, cap=20)
    assert sum(row["index"] >= WarmStart.first_index for row in rows) == 2


@pytest.mark.parametrize(("warm_s", "is_warmed"), [(0.7, True), (0.3, False)])
def test_a_warm_start_adds_no_tokens_to_a_rate_that_leaves_the_engine_idle(serve, drive, warm_s, is_warmed):
    server = serve(lambda exchange: exchange.stream(gap=0.01))
    result, rows = drive(server, Schedule(arrivals=Steady(2, "constant"), seconds=1, warm_start=WarmStart(1, warm_s)))
    opens, closes = result.window_ns
    assert sum(opens <= at_ns < closes for row in rows for at_ns in row["chunk_ns"]) / (
        closes - opens
    ) * 1e9 == pytest.approx(2 * 4)
    assert (rows[-1]["index"] >= WarmStart.first_index) == is_warmed


def test_a_slow_server_never_slows_an_open_loop(serve, drive):
    async def after_the_last_has_come(exchange):
        while len(server.posts) < 5:
            await asyncio.sleep(0.01)
        await exchange.stream()

    server = serve(after_the_last_has_come)
    _, rows = drive(server, Schedule(arrivals=Steady(10, "constant"), requests=5))
    assert [(row["start_ns"], row["status"]) for row in rows] == [(n * 100 * MS, "ok") for n in range(5)]
    assert all(row["sent_ns"] >= row["start_ns"] for row in rows)


def test_waiting_for_a_cap_of_the_users_own_counts_as_latency(serve, drive):
    server = serve(lambda exchange: exchange.stream(ttft=0.25))
    _, rows = drive(server, Schedule(arrivals=Steady(20, "constant"), requests=5, max_open=1))
    assert server.peak == 1
    for number, row in enumerate(rows):
        assert row["end_ns"] - row["start_ns"] >= (250 + 200 * number) * MS
    assert rows[-1]["lag_ns"] < rows[-1]["sent_ns"] - rows[-1]["start_ns"] - 700 * MS


def stop_the_worker_once(seconds):
    calls = count()

    def on_progress(*_):
        if next(calls) == 2:
            (worker,) = workers()
            worker.suspend()
            threading.Timer(seconds, worker.resume).start()

    return on_progress


def test_a_stalled_client_shows_as_send_lag(serve, drive):
    schedule = Schedule(arrivals=Steady(50, "constant"), requests=75)
    _, rows = drive(serve(), schedule, on_progress=stop_the_worker_once(0.5))
    assert max(row["lag_ns"] for row in rows) >= 470 * MS
    assert outcomes(rows) == ["ok"] * 75


def test_a_stalled_client_shows_in_its_merged_reads(serve, drive):
    server = serve(lambda exchange: exchange.stream(gap=0.02))
    _, (row,) = drive(server, Schedule(concurrency=1, requests=1), cap=60, on_progress=stop_the_worker_once(0.5))
    assert row["merged_reads"] >= 1
    assert row["blind_ns"] > 200 * MS


def test_the_kernel_keeps_the_time_while_the_client_is_stalled(serve, drive):
    async def one_token_then_wait(exchange):
        (worker,) = workers()
        worker.suspend()
        await exchange.raw(STREAM_HEAD + chunked(delta(content="a")))
        written.append(time.monotonic_ns())
        await asyncio.sleep(0.3)
        worker.resume()
        await asyncio.sleep(0.3)
        await exchange.raw(chunked(ending(1)))

    written = []
    result, (row,) = drive(serve(one_token_then_wait), Schedule(concurrency=1, requests=1))
    assert result.origin_ns + row["chunk_ns"][0] <= written[0] + MS


@pytest.mark.parametrize("loop", [{"concurrency": 6}, {"arrivals": Steady(200, seed="s")}])
def test_several_workers_send_what_one_would(serve, drive, loop):
    def sent(workers):
        _, rows = drive(serve(), Schedule(requests=40, **loop), workers=workers)
        assert outcomes(rows) == ["ok"] * 40
        return [(row["index"], row["digest"], "arrivals" in loop and row["start_ns"]) for row in rows]

    assert sent(3) == sent(1)


def test_several_workers_share_one_window_and_one_concurrency(serve, drive):
    server = serve(lambda exchange: exchange.stream(gap=0.03))
    result, rows = drive(server, Schedule(concurrency=5, seconds=0.4), workers=2)
    assert server.peak == 5
    assert {row["status"] for row in rows if row["start_ns"] < result.window_ns[1]} == {"ok"}


def test_a_lost_worker_fails_the_step(serve, drive):
    def kill_one(*_):
        if len(found := workers()) == 2:
            os.kill(found[0].pid, signal.SIGKILL)

    result, _ = drive(serve(), Schedule(concurrency=4, seconds=30), workers=2, on_progress=kill_one)
    assert result.status == "failed"
    assert "worker died" in result.error


def test_workers_can_be_pinned(serve, drive):
    core, seen = min(os.sched_getaffinity(0)), []

    async def look(exchange):
        seen.extend(worker.cpu_affinity() for worker in workers())
        await exchange.stream()

    drive(serve(look), Schedule(concurrency=1, requests=1), cpus=(core,))
    assert seen == [[core]]


def test_memory_does_not_grow_with_the_step(tmp_path):
    def peak(requests):
        tracemalloc.start()
        with (tmp_path / "spool").open("w+b") as spool:
            for index in range(requests):
                text = f"{index:20}" * 1000
                append_row(
                    spool, Row(index=index, start_ns=0, end_ns=1, output_tokens=1, chunk_ns=bytes(800), text=text)
                )
            write_recording(tmp_path / "r.parquet", read_rows(spool), 0, tokenizer=Tokenizer(), redact=str)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert read_recording(tmp_path / "r.parquet", ["index"])["index"].to_pylist() == list(range(requests))
        return most

    assert peak(10_000) - peak(1000) < 30e6


def test_a_closed_loop_holds_no_more_connections_than_its_streams(serve, drive):
    server = serve(lambda exchange: exchange.stream(ttft=0.01))
    drive(server, Schedule(concurrency=2, requests=30))
    assert server.connections == 2


def test_a_kept_alive_refusal_says_nothing_of_how_streams_end(serve, drive):
    async def refuse_then_hang_up(exchange):
        if not exchange.number:
            return await exchange.reply(503, {})
        await exchange.stream(gap=0)
        exchange.writer.close()

    _, rows = drive(serve(refuse_then_hang_up), Schedule(concurrency=1, requests=20))
    assert outcomes(rows) == ["http_503", *["ok"] * 19]


def test_a_stuck_first_request_does_not_hold_up_the_window(serve, drive):
    async def first_stalls(exchange):
        await exchange.stream(gap=0.01 if exchange.number else 60)

    result, rows = drive(serve(first_stalls), Schedule(concurrency=2, seconds=0.2), timeout_s=3)
    assert (rows[0]["error"], result.window_ns[0] < rows[0]["end_ns"]) == ("timeout", True)


def test_every_token_of_a_long_stream_has_the_time_at_which_it_was_written(serve, drive):
    async def note_each_write(exchange):
        await exchange.raw(STREAM_HEAD)
        for _ in range(100):
            await asyncio.sleep(0.005)
            written.append(time.monotonic_ns())
            await exchange.raw(chunked(delta(content="a")))
        await exchange.raw(chunked(ending(100)))

    written = []
    result, (row,) = drive(serve(note_each_write), Schedule(concurrency=1, requests=1))
    late_ns = sorted(result.origin_ns + stamp - at for stamp, at in zip(row["chunk_ns"], written, strict=True))
    assert -MS < late_ns[0] <= late_ns[25] < 4 * MS  # A stamp given to a neighbour would be 5 ms out.
