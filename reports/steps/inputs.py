"""Whether an engine read the whole of each input. One that cuts them has less to do for the same requests."""

from deadheat.loadgen.common.request import SPECIAL_TOKENS
from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.store.summary import Step

_SPECIAL_TOKENS = max(SPECIAL_TOKENS.values())  # An engine may or may not count them.
_TOLERATED_DIFFERENCE = 0.02  # A throughput counts the tokens that were sent, so any more would be an unearned lead.
_LEAST_SHARE_COUNTED = 0.97  # Text that was made from tokens does not always split into the same ones again.
_LEAST_SHARE_OF_A_GUESS = 0.5


def counts_exactly(workload: Workload, entrant: Entrant) -> bool:
    """Whether our count of a prompt was made with the entrant's own tokenizer."""
    return bool(workload.tokenizer) and "model" not in entrant.swept


def has_cut_inputs(step: Step, workload: Workload, entrant: Entrant) -> bool:
    """Special tokens can only raise a server's count above ours."""
    if not (workload.batch and step.prompt_tokens and step.prompt_tokens_sent):
        return False
    least = _LEAST_SHARE_COUNTED if counts_exactly(workload, entrant) else _LEAST_SHARE_OF_A_GUESS
    rounding = workload.batch * step.requests.ok  # Where a marker joins an input, a token may be lost.
    return step.prompt_tokens < least * step.prompt_tokens_sent - rounding


def tolerated_gap(tokens: float, batch: int) -> float:
    """How far apart two servers' counts of a request of so many tokens may be, if both read it whole."""
    return _SPECIAL_TOKENS * batch + _TOLERATED_DIFFERENCE * tokens
