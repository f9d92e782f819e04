"""How much memory a GGUF model takes, from the start of its file."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from deadheat.engines.common.spec import Footprint
from deadheat.engines.model import hub

# The gguf package needs the whole file on disk, and takes seconds over a vocabulary. The shape comes before that.
_HEAD_BYTES = 2**18
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9


def find_footprint(model: str, hub_file: str = "") -> Footprint | None:
    """Reads it from a path or the hub, without downloading the weights. It is for an estimate, so never fails."""
    try:
        head, size = _head_and_size(model, hub_file)
        values = _kv_values(_of_the_architecture(_metadata(head)))
    except Exception:  # The hub client raises its HTTP library's errors as well as its own.
        return None
    return Footprint(weight_bytes=size, kv_values_per_token=values) if values else None


def find_metadata(model: str, hub_file: str = "") -> dict[str, Any]:
    """The keys at the start of the file, without the architecture's name before them. Empty if it cannot be read."""
    try:
        return _of_the_architecture(_metadata(_head_and_size(model, hub_file)[0]))
    except Exception:  # As above.
        return {}


def _head_and_size(model: str, hub_file: str) -> tuple[bytes, int]:
    return _from_disk(Path(model)) if Path(model).is_absolute() else _from_hub(model, hub_file)


def _from_disk(path: Path) -> tuple[bytes, int]:
    stem = re.sub(r"-\d+-of-\d+\.gguf$", "", path.name)
    shards = [each for each in path.parent.glob("*-of-*.gguf") if each.name.rsplit("-", 3)[0] == stem]
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES), sum(each.stat().st_size for each in shards or [path])


def _from_hub(model: str, hub_file: str) -> tuple[bytes, int]:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    download = hub.download_for(model.removeprefix("hf.co/"), None, "gguf", hub_file)
    if not download or "/" not in download.repo:  # Such as a tag of Ollama's library.
        return b"", 0
    _, sizes = hub.listing(download)
    shards = hub.needed(download, sizes)
    url = hf_hub_url(download.repo, shards[0])
    with get_session().stream("GET", url, headers=build_hf_headers(), follow_redirects=True, timeout=10) as response:
        return next(response.iter_bytes(_HEAD_BYTES)), sum(sizes[name] for name in shards)


def _metadata(head: bytes) -> dict[str, Any]:
    """The keys that lie whole within `head`."""
    stream = io.BytesIO(head)

    def number(code: str) -> Any:
        return struct.unpack(f"<{code}", stream.read(struct.calcsize(f"<{code}")))[0]

    def value(kind: int) -> Any:
        if kind == _STRING:
            return stream.read(number("Q")).decode(errors="replace")
        if kind == _ARRAY:
            inner, count = number("I"), number("Q")
            return [value(inner) for _ in range(count)]
        return number(_NUMBERS[kind])

    found: dict[str, Any] = {}
    if head.startswith(b"GGUF"):
        stream.seek(16)  # Past the version and the count of tensors.
        with suppress(struct.error):
            for _ in range(number("Q")):
                key = value(_STRING)
                found[key] = value(number("I"))
    return found


def _of_the_architecture(metadata: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(f"{metadata['general.architecture']}."): value for key, value in metadata.items()}


def _kv_values(own: dict[str, Any]) -> int | None:
    """None for a model whose layers do not all keep every token: a count would be far too high."""
    if own.get("attention.sliding_window") or any(key.startswith("ssm.") for key in own):
        return None
    heads = own.get("attention.head_count_kv") or own["attention.head_count"]
    in_all_layers = sum(heads) if isinstance(heads, list) else heads * own["block_count"]
    key_length = own.get("attention.key_length") or own["embedding_length"] // own["attention.head_count"]
    return int(in_all_layers * (key_length + own.get("attention.value_length", key_length)))
