"""Whether this machine lets us use io_uring."""

import pytest

from loadgen.intake.uring import Ring


def _refusal():
    try:
        Ring().close()
    except OSError as error:
        return f"no io_uring here: {error.strerror}"


_REFUSAL = _refusal()
needs_ring = pytest.mark.skipif(bool(_REFUSAL), reason=_REFUSAL or "")
