"""What a plan may say of embeddings and rerank, which generate nothing."""

from collections.abc import Iterable, Mapping

from deadheat.loadgen.common.request import Api
from deadheat.plan.content import ContentPlan
from deadheat.reports.metrics import parse_targets

USUAL_BATCH: dict[object, int] = {"embeddings": 1, "rerank": 16}
_SHAPING_KEYS = ("preset", "output_tokens", "shared_prefix_tokens", "system", "turns", "lora", "tools", "json_schema")


def check_inputs(api: Api, parts: Iterable[ContentPlan], slo: Mapping[str, float]) -> None:
    for part in parts:
        part.none_of(("preset",) if part.preset else _SHAPING_KEYS, f'with api = "{api}"')
    if others := [target.key for target in parse_targets(slo) if target.latency.name != "e2e"]:
        raise ValueError(
            f'with api = "{api}" a reply comes whole, so it has no {" or ".join(others)}. '
            "Set a target on the whole request, as in e2e_p95_ms."
        )
