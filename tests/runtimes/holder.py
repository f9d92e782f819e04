"""Holds an engine as the runner does, in a process that a test can signal: holder.py SPEC_JSON LOG."""

import json
import select
import signal
import sys
from pathlib import Path

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.interrupts import stop_signals_interrupt
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.launch.lifecycle import launched
from deadheat.loadgen.common.redaction import Redactor

if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Even under nohup.
    spec, log_path = EngineSpec(**json.loads(sys.argv[1])), Path(sys.argv[2])
    try:
        with (
            stop_signals_interrupt(),
            launched(
                BUILT_IN["vllm"](), spec, apis=["chat"], log_path=log_path, redact=Redactor(), on_status=lambda _: None
            ),
        ):
            print("ready", flush=True)
            # In short waits, as Python would not see a signal that came just before a long one.
            while not select.select([sys.stdin], [], [], 0.1)[0]:
                pass
    except KeyboardInterrupt:
        sys.exit(130)
