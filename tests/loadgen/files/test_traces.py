import io
import pickle

import pyarrow
import pyarrow.parquet
import pytest

from loadgen.errors import InputError
from loadgen.tokenizer import Tokenizer
from loadgen.workloads.from_trace import TraceTraffic
from loadgen.workloads.traffic import Seeds


def table(*rows, header="timestamp,input_tokens,output_tokens"):
    return "\n".join([header, *rows])


def timed(*times):
    return table(*(f'"{time}",10,5' for time in times))


def shared_tokens(one, other):
    parting = next(at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return Tokenizer().count(one[:parting])


def requests(trace, prose, count):
    traffic = pickle.loads(pickle.dumps(TraceTraffic(trace=trace, prose=prose, seeds=Seeds("0", "salt"), api="chat")))
    return [request for index in range(count) for request in traffic.conversation(index)]


def test_rows_are_replayed_in_order_of_time_at_any_speed(trace, prose):
    read = trace(table("5000,10,1", "6500,30,3", "5500,20,2"), time_unit="ms")
    double = read.arrivals(2)
    assert (list(read.arrivals(1)), read.duration_s) == ([0, 0.5, 1.5], 1.5)
    assert list(double) == list(double) == [0, 0.25, 0.75]
    assert (read.arrivals(1).peak_rate, double.peak_rate) == (2, 3)
    sent = [(Tokenizer().count(request.prompt), request.max_tokens) for request in requests(read, prose, 4)]
    assert sent == [(10, 1), (20, 2), (30, 3), (10, 1)]


def test_rows_that_cannot_be_sent_are_counted(trace):
    read = trace(table("0,10,0", *(f"{n},10,5" for n in range(1, 26)), "30,96,5", ",1,1"), max_context=100)
    assert list(read.arrivals(1)) == list(range(25))
    assert read.reading.skipped == {
        "no output tokens (first at line 2)": 1,
        "longer than the context of 100 tokens (first at line 28)": 1,
        "no time (first at line 29)": 1,
    }
    assert trace(table("0,2000001,1", "1,1,1")).reading.rows == 1


def test_a_cap_that_no_recording_could_hold_is_skipped(trace):
    read = trace(table("0,10,4294967295", "1,10,2147483647"))
    assert read.reading.skipped == {"a cap of over 2,147,483,647 tokens (first at line 2)": 1}


def test_hash_ids_are_shared_prefixes_and_mean_milliseconds(trace, prose):
    rows = [(0, 1100, [0, 1, 2]), (250, 1200, [0, 1, 3]), (250, 600, [4, 5])]
    read = trace([{"timestamp": t, "input_length": n, "output_length": 9, "hash_ids": ids} for t, n, ids in rows], "m")
    first, second, third = texts = [request.prompt for request in requests(read, prose, 3)]
    assert [Tokenizer().count(text) for text in texts] == [1100, 1200, 600]
    assert 1024 <= shared_tokens(first, second) < 1030
    assert shared_tokens(first, third) < 6
    assert (list(read.arrivals(1)), read.shares_prefixes) == ([0, 0.25, 0.25], True)


def test_hash_ids_of_another_block_size_are_refused(trace):
    with pytest.raises(InputError, match="line 1: 4 hash_ids are too many"):
        trace([{"timestamp": 0, "input_length": 64, "output_length": 9, "hash_ids": [0, 1, 2, 3]}], "m.jsonl")


SAME = {
    "azure": (
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-01-02 23:59:59.7500000,1200,5\r\n2023-01-03 00:00:01,7,6",
        {},
    ),
    "burstgpt": (
        "Timestamp,Model,Request tokens,Response tokens,Total tokens\n5,a,1200,5,1205\n6.25,b,7,6,13",
        {},
    ),
    "german": ("Export\n\nTime;Input Tokens;Output Tokens;\n0,5;1.200;5,0;\n;;;\n1,750;7;6;", {}),
    "unit in the name": (table('0,"1,200",5', "1250,7,6", header="time_ms,input_len,output_len"), {}),
    "zones": (table("2024-03-01T10:00:00Z,1200,5", "2024-03-01T11:00:01.25+01:00,7,6"), {}),
    "month names": (table('"Mar 1, 2024 1:00:00 PM",1200,5', "1 March 2024 13:00:01.25,7,6"), {}),
    "day first": (table("01.02.2024 23:59:59,1200,5", "02.02.2024 00:00:00.25,7,6"), {"day_first": True}),
    "year first": (table("2024-02-01 23:59:59,1200,5", "2024-02-02 00:00:00.25,7,6"), {"day_first": True}),
    "month first": (table("2/1/24 23:59:59,1200,5", "2/2/24 0:00:00.25,7,6"), {"day_first": False}),
    "epoch": (table("1700000000000000000,1200,5", "1700000001250000000,7,6"), {"time_unit": "ns"}),
    "named": (table("5,1200,0", "6,7,1.25", header="c,b,a"), {"columns": {"time": "A", "prompt": "b", "output": "c"}}),
}


@pytest.mark.parametrize("way", SAME)
def test_every_way_of_writing_gives_the_same_rows(trace, way):
    content, settings = SAME[way]
    rows = [(row.at_us, row.prompt_tokens, row.output_tokens) for row in trace(content, **settings).rows]
    assert rows == [(0, 1200, 5), (1_250_000, 7, 6)]


def test_parquet_times_in_nanoseconds(trace):
    times = pyarrow.array([1_700_000_000_000_000_001, 1_700_000_001_250_000_001], pyarrow.timestamp("ns", "UTC"))
    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"time": times, "input": [1, 2], "output": [3, 4]}), saved)
    assert list(trace(saved.getvalue(), "t.parquet").arrivals(1)) == [0, 1.25]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (timed("01/02/2024 10:00:00"), {}, "line 2: '01/02/2024 10:00:00' .*day_first"),
        (timed("23-11-16 10:00:00"), {}, "line 2: .*day_first"),
        (timed("13/02/2024 10:00:00"), {"day_first": False}, "line 2: .*does not fit day_first = false"),
        (timed("0", "1,234"), {}, "line 3: '1,234' .*1.234 or 1234"),
        ("time;input;output\n1.234;1;1", {}, "line 2: '1.234' .*1.234 or 1234"),
        (table('0,"1,000",5'), {}, "line 2: '1,000' .*1 or 1000"),
        (timed("1700000000000"), {}, "line 2: .*time_unit"),
        (timed("45246.76096", "45246.76101"), {}, "spreadsheet's days"),
        (timed("15:46.7"), {}, "line 2: .*not a number or a full date"),
        (timed("2024-01-01 10:00 CST"), {}, "line 2: .*not a number or a full date"),
        (timed("2024-01-01 10:00Z", "2024-01-01 10:01"), {}, "line 3: .*without a time zone"),
        (timed("nan"), {}, "line 2: 'nan'"),
        (table("0,-3,5"), {}, "line 2: '-3' in `input_tokens`"),
        (table("0,2.5,5"), {}, "line 2: '2.5' in `input_tokens`"),
        (table("0,1"), {}, "line 2: there is no `output_tokens`"),
        ("a,b,c\n1,2,3", {}, "line 1 is 'a,b,c'.*columns ="),
        (timed(0, 9), {"from_s": 10}, "It lasts 9 s"),
    ],
)
def test_nothing_is_guessed(trace, content, settings, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        trace(content, **settings)


@pytest.mark.parametrize(
    ("settings", "lengths"),
    [
        ({"from_s": 1, "to_s": 3}, [1, 2]),
        ({"from_s": 2}, [2, 3]),
        ({"from_s": 1, "first_rows": 1}, [1]),
        ({"first_rows": 2}, [2, 3]),
    ],
)
def test_a_part_can_be_chosen(trace, settings, lengths):
    read = trace(table("103,3,1", "102,2,1", "100,9,1", "101,1,1"), **settings)
    assert [row.prompt_tokens for row in read.rows] == lengths
    assert list(read.arrivals(1)) == list(range(len(lengths)))
