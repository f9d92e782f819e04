"""The step before the engine, which fills the model cache in the layout of the hub's own. Only it gets the token."""

import re
import shlex
from collections.abc import Mapping
from urllib.parse import quote

from deadheat.engines.model.hub import Download, Snapshot
from deadheat.engines.runtimes.mounts import hub_folder
from deadheat.loadgen.common.harmless import MASK

IMAGE = "buildpack-deps:bookworm-curl"
"""Any image with sh and curl will do."""
FETCHING = "fetching "
"""Opens a line of the step's log for each file that was not in the cache."""

# The token reaches curl on its input, which no list of processes shows. curl keeps it from any host that it is sent on
# to. A file gets its name only when it is whole, since other pods may be reading the cache.
_FUNCTIONS = f"""set -eu
fetch() {{
  [ ! -e "$2" ] || return 0
  echo "{FETCHING}${{2##*/}}"
  mkdir -p "${{2%/*}}"
  part=$(mktemp "$2.XXXXXX")
  trap 'rm -f "$part"; exit 1' TERM
  printf '%s' "${{HF_TOKEN:+Authorization: Bearer $HF_TOKEN}}" |
    curl -fsSL -H @- --retry 5 --speed-limit 1 --speed-time 60 -o "$part" "$1" &
  wait $! || {{ rm -f "$part"; exit 1; }}
  chmod 644 "$part"
  mv "$part" "$2"
}}
note() {{ mkdir -p "${{2%/*}}"; printf %s "$1" > "$2"; }}
"""


def script(snapshots: Mapping[Download, Snapshot]) -> str:
    from huggingface_hub import constants

    commands = []
    for download, snapshot in snapshots.items():
        for name in snapshot.files:
            url = f"{constants.ENDPOINT}/{download.repo}/resolve/{snapshot.commit}/{quote(name)}"
            commands.append(["fetch", url, f"{hub_folder(download)}/snapshots/{snapshot.commit}/{name}"])
        commands.append(["note", snapshot.commit, f"{hub_folder(download)}/refs/{download.revision}"])
    return _FUNCTIONS + "".join(f"{shlex.join(command)}\n" for command in commands)


def without_logins(script: str) -> str:
    """For a command that is saved. A mirror's address in HF_ENDPOINT may hold a password."""
    return re.sub(r"://[^/\s]+@", f"://{MASK}@", script)
