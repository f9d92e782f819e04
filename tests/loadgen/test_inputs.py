"""Batches to embed or rerank: how they are made, read from a file, sent and timed."""

import json
import socket
import sys
import time

import pytest

from deadheat.engines.dialects.pooling import OpenAIEmbeddings
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.quoting import without_request
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.files.prompts.inputs import read_inputs
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.readers.body_reader import BodyReader
from deadheat.loadgen.transport.readers.stamps import WallClock
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.recording import read_recording
from deadheat.loadgen.workers.step import run_step
from deadheat.loadgen.workloads.inputs import FileInputs, SyntheticInputs
from deadheat.loadgen.workloads.prose import Prose
from deadheat.loadgen.workloads.traffic import Seeds
from tests.doubles.embedder import answer, count

PROSE = Prose(Tokenizer())


def made_up(text="text", batch=4, **fields):
    seeds = Seeds("lengths", text)
    return SyntheticInputs(prose=PROSE, seeds=seeds, batch=batch, input_tokens=Lengths.between(10, 41), **fields)


def requests(traffic, how_many):
    return [traffic.conversation(index)[0] for index in range(how_many)]


def test_made_up_inputs_are_all_new_and_have_the_lengths_that_were_dealt():
    first, again, later = (requests(made_up(text, query_tokens=16), 8) for text in ("a", "a", "b"))
    assert first == again
    assert len({text for request in first + later for text in (request.prompt, *request.inputs)}) == 2 * 8 * 5
    assert sorted(count(text) for request in first for text in request.inputs) == list(range(10, 42))
    for request in first:
        assert request.prompt_tokens == 4 * count(request.prompt) + sum(map(count, request.inputs))


def test_an_error_does_not_quote_the_inputs():
    (request,) = requests(made_up(), 1)
    assert without_request(f"too long:{request.inputs[2]}", request) == "too long:[prompt]"


def read(tmp_path, rows, documents=None, **options):
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_inputs(str(path), documents=documents, tokenizer=Tokenizer(), **options)


@pytest.mark.parametrize(
    ("rows", "columns", "texts"),
    [
        ([{"id": 1, "text": "a b"}, {"id": 2, "text": "[1] c"}], (), ["a b", "[1] c"]),
        ([{"url": "/v1/embeddings", "body": {"input": ["a", "b"]}}], (), ["a", "b"]),
        ([{"title": "a", "body": "b"}], ("title", "body"), ["a\n\nb"]),
        (["a", "b"], (), ["a", "b"]),
    ],
)
def test_texts_to_embed_are_found_in_a_file(tmp_path, rows, columns, texts):
    assert [row.texts for row in read(tmp_path, rows, columns=columns).rows] == [[text] for text in texts]


def test_a_file_fills_every_batch_and_never_sends_a_text_twice(tmp_path):
    file = read(tmp_path, [{"text": f"row {number}"} for number in range(5)])
    sent = requests(FileInputs(rows=file.rows, rows_per_request=3, prose=PROSE, seeds=Seeds("a", "b")), 5)
    texts = [text for request in sent for text in request.inputs]
    assert (len(set(texts)), sorted(text[-1] for text in texts)) == (15, sorted("01234" * 3))
    assert [request.prompt_tokens for request in sent] == [sum(map(count, request.inputs)) for request in sent]


def test_a_query_goes_with_exactly_so_many_of_its_documents(tmp_path):
    rows = [
        {"query": "why", "documents": ["a", {"text": "b c"}, "d"]},
        {"query": "too few", "documents": ["a"]},
        {"query": "too long", "documents": ["a", "b " * 20]},
    ]
    file = read(tmp_path, rows, documents=2, max_context=20, max_skipped=0.7)
    (request,) = requests(FileInputs(rows=file.rows, rows_per_request=1, prose=PROSE, seeds=Seeds("a", "b")), 1)
    assert (request.inputs, request.prompt_tokens) == (("a", "b c"), 2 * count(request.prompt) + 3)
    assert list(file.reading.skipped.values()) == [1, 1]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([{"text": "a"}], {"documents": 1}),
        ([{"query": "a", "documents": ["b"]}], {"documents": 2}),
        ([{"query": "a", "documents": ["b"]}], {"documents": 1, "columns": ["query"]}),
        ([{"input": [101, 102]}], {}),
        ([{"text": " "}], {}),
    ],
)
def test_a_file_that_holds_nothing_to_send_is_refused(tmp_path, rows, options):
    with pytest.raises(InputError):
        read(tmp_path, rows, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux grows the buffer")
def test_a_large_body_arrives_whole_while_nobody_reads():
    reader = BodyReader(WallClock())
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as ours:
        reader.watch(ours, "server", None)
        with listener.accept()[0] as theirs:
            theirs.sendall(bytes(size := 1_500_000))
            deadline = time.monotonic() + 10
            while len(ours.recv(2 * size, socket.MSG_PEEK)) < size:
                assert time.monotonic() < deadline
    reader.close()


def test_large_replies_become_rows_with_no_chunks_and_a_short_one_fails(serve, tmp_path):
    async def reply(exchange):
        body = answer(exchange.target, exchange.body, dimensions=1024)
        await exchange.reply(200, body | {"data": body["data"][: 63 if exchange.number == 3 else None]})

    destination = Destination(Endpoint(serve(reply).url), OpenAIEmbeddings(), "m")
    schedule = Schedule(concurrency=2, requests=4)
    job = Job(destinations=(destination,), traffic=made_up(batch=64), schedule=schedule, ring_from=0)
    result = run_step(job, tmp_path / "step.parquet", tokenizer=Tokenizer())
    rows = read_recording(tmp_path / "step.parquet").to_pylist()
    assert (sorted(row["error"] or "" for row in rows), result.client.io_uring) == (["", "", "", "malformed"], False)
    for row in rows:
        assert (row["chunk_ns"], row["output_tokens"], row["prompt_tokens"]) == ([], 0, row["prompt_tokens_sent"])
