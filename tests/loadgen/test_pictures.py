"""Made-up pictures, and what is kept of a request that has them."""

import base64
import io
import json
import pickle
import zlib

import numpy as np
import pytest
from PIL import Image

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.pictures import Pictures, picture_urls
from deadheat.loadgen.common.quoting import without_request
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workloads.mosaic import Mosaic, WithMosaics
from deadheat.loadgen.workloads.prose import Prose
from deadheat.loadgen.workloads.synthetic import SyntheticTraffic
from deadheat.loadgen.workloads.traffic import Seeds

TWO = Pictures(2, 48, 32)


def conversation(index=0, seed="salt", **shape):
    lengths = {"prompt_tokens": Lengths.between(12, 12), "output_tokens": Lengths.between(4, 4)}
    text = SyntheticTraffic(prose=Prose(Tokenizer()), seeds=Seeds("0", "text"), api="chat", **shape, **lengths)
    return pickle.loads(pickle.dumps(WithMosaics(text, TWO, Mosaic(TWO.width, TWO.height), seed))).conversation(index)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (512, 512), (1920, 35)])
def test_a_mosaic_is_a_whole_png_of_its_size_and_nearly_all_its_pixels_are_new(size):
    mosaic = Mosaic(*size)
    first, second = (base64.b64decode(mosaic.url(seed).partition(",")[2]) for seed in "ab")
    Image.open(io.BytesIO(first)).verify()
    rows = zlib.decompress(first[first.index(b"IDAT") + 4 : -16])  # Pillow does not check this checksum.
    assert len(rows) == size[1] * (1 + 3 * size[0])
    ours, theirs = (np.asarray(Image.open(io.BytesIO(each))) for each in (first, second))
    assert ours.shape == (size[1], size[0], 3)
    assert (ours != theirs).any(axis=2).mean() > 0.8


def test_pictures_follow_from_the_seed_and_the_requests_number_alone():
    requests = [conversation(index, seed)[0] for index, seed in [(0, "a"), (1, "a"), (0, "b")]]
    assert len({url for request in requests for url in picture_urls(request.messages)}) == 6
    assert len({request.digest() for request in requests}) == 3
    assert conversation(0, "a") == requests[:1]
    assert requests[0].prompt_tokens is None


def test_each_turn_adds_pictures_and_keeps_the_history():
    first, second = conversation(turns=2)
    assert second.messages[:1] == first.messages
    assert [message["role"] for message in second.messages] == ["user", "assistant", "user"]
    assert len(set(picture_urls(second.messages))) == len(second.pictures) == 4


def test_each_call_of_a_turn_has_new_pictures_and_the_history_goes_on_from_the_first():
    requests = conversation(turns=3, fan_out=2)
    opening, first, beside, third, _ = urls = [picture_urls(request.messages) for request in requests]
    assert [len(own) for own in urls] == [len(request.pictures) for request in requests] == [2, 4, 4, 6, 6]
    assert (first[:2], beside[:2], third[:4]) == (opening, opening, first)
    assert len({url for own in urls for url in own}) == 10
    assert requests[1].messages[:-1] == requests[2].messages[:-1]


@pytest.mark.parametrize(
    "quote",
    [str, json.dumps, lambda url: url.replace("/", r"\/"), lambda url: url[:150], lambda url: f"...{url[-24:]}'"],
)
def test_an_error_keeps_no_part_of_a_picture(quote):
    [request] = conversation()
    url = picture_urls(request.messages)[1]
    kept = without_request(f"InternalServerErrorException at {quote(url)} in decoding", request)
    assert kept.startswith("InternalServerErrorException at ")
    assert kept.endswith(" in decoding")
    assert not any(url[at : at + 8] in kept for at in range(22, len(url) - 8))
