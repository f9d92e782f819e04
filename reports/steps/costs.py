"""What a step's tokens cost: by the hour, or by a hosted API's prices."""

from collections.abc import Iterable

from deadheat.reports.store.money import RequestTokens
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.summary import Step


def request_tokens(steps: Iterable[Step]) -> RequestTokens | None:
    """By the server's counts. Only if no step has those does our own count of the prompts stand in."""
    known = [step for step in steps if step.tokens and (step.prompt_tokens or step.prompt_tokens_sent)]
    counted = [step for step in known if step.prompt_tokens]
    if not (used := counted or known):
        return None
    requests = sum(step.requests.ok for step in used)
    prompt = sum(step.prompt_tokens or step.prompt_tokens_sent or 0 for step in used)
    cached = [step.cached_share * (step.prompt_tokens or 0) for step in used if step.cached_share is not None]
    return RequestTokens(
        prompt=prompt / requests,
        output=sum(step.output_tokens or 0 for step in used) / requests,
        cached_share=sum(cached) / prompt if cached else None,
        counted_by_server=bool(counted),
        prompt_sent=None if used[0].yardstick.streams else sum(step.tokens or 0 for step in used) / requests,
    )


def cost_per_million(entrant: Entrant, step: Step) -> float | None:
    """Of the tokens that its work is counted in. A hosted API's includes all else that it bills, as a GPU's does."""
    if entrant.token_prices:
        tokens = request_tokens([step])
        return entrant.token_prices.of_request(tokens) / tokens.counted * 1e6 if tokens else None
    price = entrant.price_per_hour
    return price / step.tokens_per_hour * 1e6 if price and step.tokens_per_hour else None
