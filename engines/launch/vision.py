"""Whether an engine and its model see pictures: first by what is known of them, and once it runs by trying."""

import json
import re
import secrets
from collections.abc import Iterator

import msgspec

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.common.spec import EngineError, EngineSpec, PictureDemand
from deadheat.engines.launch.readiness import FIRST_REQUEST
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.pictures import Pictures, picture_urls, without_pictures
from deadheat.loadgen.common.request import Api, Request
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.single import send_one
from deadheat.loadgen.workloads.mosaic import Mosaic, WithMosaics
from deadheat.loadgen.workloads.traffic import Listed

_SIGNS_OF_VISION = re.compile(r"vision|visual|image|img|mm_|vit|multimodal|vl", re.IGNORECASE)
_WAY_OUT = "Take a model that reads pictures, or a workload without them."


def picture_problems(adapter: Adapter, spec: EngineSpec) -> Iterator[str]:
    for api in sorted({demand.api for demand in spec.demand.pictures}.intersection(adapter.apis)):
        if not _carries_pictures(adapter, api):
            yield (
                f"Requests carry pictures, which {adapter.name} cannot be sent on the {api} API. "
                "Take it out of this race, or the pictures out of the workload."
            )
    config = spec.model_config
    if spec.demand.pictures and config.get("architectures") and not _SIGNS_OF_VISION.search(json.dumps(config)):
        yield f"Requests carry pictures, and by its config.json the model reads only text. {_WAY_OUT}"


def try_pictures(engine: RunningEngine, spec: EngineSpec) -> None:
    """Note what each workload's pictures come to in tokens. Raises EngineError if they are refused or go unseen."""
    for demand in sorted(spec.demand.pictures):
        name = str(demand.pictures)
        if name not in engine.picture_tokens and (tokens := _count(engine, spec, demand)) is not None:
            engine.picture_tokens[name] = tokens
        needed = demand.other_tokens + engine.picture_tokens.get(name, 0)
        if name in engine.picture_tokens and engine.context and engine.context < needed:
            raise EngineError(
                f"Its context holds {engine.context:,} tokens, and a request with {name} needs {needed:,}. "
                "Raise `max_context`, or send fewer or smaller pictures."
            )


def _count(engine: RunningEngine, spec: EngineSpec, demand: PictureDemand) -> int | None:
    """None if the server gives no counts."""
    plain, request = FIRST_REQUEST, _with(demand.pictures)
    try:
        with_them, without = (
            send_one(engine.destination(demand.api), each, spec.startup_timeout_s).prompt_tokens
            for each in (request, plain)
        )
    except StreamError as error:
        engine.raise_if_dead()
        if error.kind in ("empty", "http_429", "http_503", "overloaded"):  # These say nothing of the pictures.
            return None
        said = without_pictures(error.message, picture_urls(request.messages))
        advice = engine.adapter.explain(error.kind, said, spec)
        raise EngineError(
            f"It failed a request with {demand.pictures} ({error.kind}: {said}).\n"
            + (advice or "Check that the model reads pictures, and that the server takes so many of this size.")
        ) from None
    if not (with_them and without):
        return None
    if with_them - without < demand.pictures.number:
        raise EngineError(
            f"It took {demand.pictures} and counted no tokens for that, so the model does not see it. {_WAY_OUT}"
        )
    return with_them - without


def _with(pictures: Pictures) -> Request:
    mosaic = Mosaic(pictures.width, pictures.height)
    return WithMosaics(Listed([FIRST_REQUEST]), pictures, mosaic, secrets.token_hex(8)).conversation(0)[0]


def _carries_pictures(adapter: Adapter, api: Api) -> bool:
    request = _with(Pictures(1, 1, 1))
    try:
        body = msgspec.json.encode(adapter.dialect(api, {}).body(request, "model")).decode()
    except (AttributeError, KeyError, TypeError, ValueError):  # A plugin's dialect may take all content for text.
        return False
    # Pictures that were put into a prompt as text have no string to themselves.
    [url] = picture_urls(request.messages)
    return f'"{url}"' in body or f'"{url.partition(",")[2]}"' in body
