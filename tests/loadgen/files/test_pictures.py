"""Pictures in a prompt file."""

import base64
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.pictures import Pictures, picture_urls


def drawn(size=(80, 48), kind="PNG", colour="red", mode="RGB"):
    Image.new(mode, size, colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


RED = base64.b64encode(drawn()).decode()
URL = f"data:image/png;base64,{RED}"
BEFORE, AFTER = {"type": "text", "text": "Is"}, {"type": "text", "text": "red?"}


def asking(*content, **more):
    return {"messages": [{"role": "user", "content": list(content)}], **more}


def pixels(request):
    [url] = picture_urls(request.messages)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2], validate=True)))).astype(int)


@pytest.mark.parametrize(
    "record",
    [
        asking(BEFORE, {"type": "image_url", "image_url": {"url": URL}}, AFTER),
        asking(BEFORE, {"type": "image_url", "image_url": {"url": "pictures/red.png"}, "text": None}, AFTER),
        asking(BEFORE, {"type": "input_image", "image_url": URL}, AFTER),
        asking(BEFORE, {"type": "image", "source": {"type": "base64", "data": RED}}, AFTER),
        asking(BEFORE, {"type": "image"}, AFTER, images=["pictures/red.png"]),
        {"conversations": [{"from": "human", "value": "Is<image>red?"}], "image": "pictures/red.png"},
    ],
)
def test_each_layout_sends_the_picture_whole_and_in_its_place(prompts, traffic, tmp_path, record):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/red.png").write_bytes(drawn())
    file = prompts([record], reuse=True)
    [request] = traffic(file).conversation(0)
    picture = {"type": "image_url", "image_url": {"url": URL}}
    assert request.prompt == [{"role": "user", "content": [BEFORE, picture, AFTER]}]
    assert (request.prompt_tokens, list(file.pictures)) == (None, [Pictures(1, 80, 48)])


def test_a_picture_with_no_place_leads_the_question(prompts, traffic):
    pq.write_table(pa.table({"question": ["Why?"], "image": [{"bytes": drawn(), "path": "x"}]}), table := io.BytesIO())
    ollama = {"messages": [{"role": "user", "content": "Why?", "images": [RED]}]}
    files = [
        prompts(table.getvalue(), "p.parquet", reuse=True),
        prompts([ollama], reuse=True),
        prompts([{"ask": "Why?", "image": URL}], reuse=True, columns=["ask", "image"]),
    ]
    for file in files:
        [message] = traffic(file).conversation(0)[0].prompt
        assert [part.get("text") or part["image_url"]["url"] for part in message["content"]] == [URL, "Why?"]


@pytest.mark.parametrize(
    ("size", "kind"), [((80, 48), "PNG"), ((333, 201), "JPEG"), ((9, 9), "GIF"), ((64, 64), "WEBP")]
)
def test_each_pass_changes_a_few_pixels_and_leaves_the_rest(prompts, traffic, size, kind):
    url = f"data:;base64,{base64.b64encode(drawn(size, kind)).decode()}"
    file = prompts([{"prompt": "a", "image": url}, {"prompt": "b", "image": url}])
    first, same_pass, next_pass = (pixels(traffic(file, reuse=False).conversation(index)[0]) for index in range(3))
    other_step = pixels(traffic(file, "other", reuse=False).conversation(0)[0])
    assert first.shape == (size[1], size[0], 3)
    assert (first == same_pass).all()
    for other in (next_pass, other_step):
        assert 9 * 9 / 2 < (first != other).any(axis=2).sum() <= 18 * 18
    assert (abs(first - [255, 0, 0]).max(axis=2) > 8).sum() <= 18 * 18


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("http://127.0.0.1:9/red.png", "never fetched"),
        ("file://{outside}", "never fetched"),
        ("{outside}", "outside"),
        ("../red.png", "outside"),
        ("link.png", "outside"),
        (".hidden.png", "hidden"),
        ("p.jsonl", "not a whole"),
        (".", "missing"),
        ("a\0.png", "missing"),
        (URL[:-40], "not a whole"),
        ([URL] * 33, "over 32 pictures"),
        (base64.b64encode(drawn((8193, 1))).decode(), "over 8,192 pixels"),
    ],
)
def test_what_is_not_a_picture_of_the_files_own_is_skipped(prompts, tmp_path, given, reason):
    (folder := tmp_path / "own").mkdir()
    (outside := tmp_path / "red.png").write_bytes(drawn())
    (folder / ".hidden.png").write_bytes(drawn())
    (folder / "link.png").symlink_to(outside)
    given = given.format(outside=outside) if isinstance(given, str) else given
    file = prompts([{"prompt": "a", "image": given}, {"prompt": "b"}], "own/p.jsonl")
    [skipped] = file.reading.skipped
    assert reason in skipped
    assert (len(file.rows), file.pictures) == (1, {})


def test_raw_text_cannot_carry_a_picture(prompts):
    with pytest.raises(InputError, match="pictures"):
        prompts([{"prompt": "a", "image": URL}], api="completions")


def test_an_error_does_not_quote_a_picture(prompts):
    with pytest.raises(InputError) as raised:
        prompts([{"messages": [URL, 1]}])
    assert RED[:12] not in str(raised.value)
