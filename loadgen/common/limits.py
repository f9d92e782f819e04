"""What the load generator will take. Past a limit, the request or the plan is refused by name."""

import resource

from deadheat.loadgen.common.errors import InputError

MIB = 1 << 20
EVENT_BYTES = 8 * MIB
HEADER_BYTES = MIB // 4
RESPONSE_BYTES = 256 * MIB
STREAMS = 100_000
BATCH = 2048  # inputs in one request, as OpenAI's API has it
RATE = 100_000
REQUESTS = 100_000_000
ROUNDS = 1000
FAN_OUT = 64
SECONDS = 7 * 86_400
PROMPT_TOKENS = 2_000_000
CAP_TOKENS = 2**31 - 1  # the most that a recording holds
PICTURES = 32  # in one request
PICTURE_SIDE = 8192
PICTURE_BYTES = 8 * MIB  # of one request's, as they are sent
MADE_UP_SIDE = 4096
MADE_UP_PIXELS = MADE_UP_SIDE**2  # in one request

_OTHER_FILES = 96  # spare connections, pipes and libraries


def claim_open_files(streams: int) -> None:
    """Raise this process's limit on open files, which workers inherit, or say why that is not enough."""
    needed = streams + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = max(needed, 10_240) if hard == resource.RLIM_INFINITY else hard
    if needed > allowed:
        raise InputError(
            f"{streams} streams need {needed} open files, but the hard limit on open files is {hard}. "
            f"Raise it (ulimit -Hn {needed}, or --ulimit nofile={needed} for a container), or lower the load."
        )
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
