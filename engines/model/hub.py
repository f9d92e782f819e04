"""What an engine needs from the Hugging Face hub. It is fetched here, as the user, so no container gets a token."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from deadheat.engines.common import disk
from deadheat.engines.common.cache import hub_cache_dir, hub_repo_dir
from deadheat.engines.common.spec import EngineError
from deadheat.engines.model.projector import choose_projector

Format = Literal["checkpoint", "mistral", "gguf", "tokenizer"]

_REFERENCE = re.compile(r"(?P<repo>\w[\w.-]*(?:/[\w.-]+)?)(?::(?P<tag>[\w.-]+)|/(?P<file>.+\.gguf))?")
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth")  # Engines load the first of these that is there.
_BESIDE_WEIGHTS = re.compile(r".*\.(json|txt|jinja|py|model|model\.v\d+\w*|tiktoken|vocab|spm)")
_FROM_TRAINING = re.compile(r"training_args|trainer_state|optimizer|scheduler|scaler|rng_state")
# Other folders hold the same weights for other programs. Those with a number are an embedding model's last layers.
_LOADED_FOLDER = re.compile(r"\.|\d+_\w+|additional_chat_templates")
_SHARD = re.compile(r"-\d+-of-(\d+)(?=\.\w+$)")


@dataclass(frozen=True)
class Download:
    repo: str
    revision: str
    format: Format
    gguf: str = ""
    """A quantization or a file's name. Empty for the one that llama.cpp would pick."""
    with_projector: bool = False


@dataclass(frozen=True)
class Snapshot:
    commit: str
    files: list[str]
    was_present: bool
    """Whether the weights were in the cache already."""


def token() -> str | None:
    from huggingface_hub import get_token

    return get_token()


def download_for(reference: str, revision: str | None, format: Format, gguf: str = "") -> Download | None:
    """From ORG/NAME, ORG/NAME:QUANTIZATION or ORG/NAME/FILE.gguf. None for a path or another store's address."""
    if not (found := _REFERENCE.fullmatch(reference)):
        return None
    gguf = gguf or found["tag"] or found["file"] or ""
    return Download(found["repo"], revision or "main", "gguf" if gguf else format, gguf)


def fetch(download: Download, on_status: Callable[[str], None]) -> Snapshot:
    """Downloads into the user's own cache, which is all that is used where the hub does not answer."""
    try:
        commit, sizes = listing(download)
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        if not (snapshot := _cached(download)):
            advice = "It is not whole in the cache either. Check the network and HF_HUB_OFFLINE, or give a folder."
            raise _explained(download, error, advice) from None
    else:
        if not (files := needed(download, sizes)):
            raise EngineError(_nothing_to_load(download, sizes))
        missing = _missing(download, commit, sizes)
        _download(download, commit, missing, on_status)
        snapshot = Snapshot(commit, files, was_present=all(map(_BESIDE_WEIGHTS.fullmatch, missing)))
    _note_revision(hub_repo_dir(download.repo) / "refs" / download.revision, snapshot.commit)
    return snapshot


def choose(download: Download) -> Snapshot:
    """The files that `fetch` would get, for another machine to download."""
    try:
        commit, sizes = listing(download)
    except Exception as error:
        advice = "Check the network and HF_HUB_OFFLINE, or give the path of a model on a volume."
        raise _explained(download, error, advice) from None
    if not (files := needed(download, sizes)):
        raise EngineError(_nothing_to_load(download, sizes))
    return Snapshot(commit, files, was_present=False)


def need(download: Download) -> disk.Need:
    """The room that `fetch` would take. None at all if the hub does not say."""
    from huggingface_hub import constants

    listed = None if _cached(download) else _first_listing(download, constants.ENDPOINT)
    return _need(download, _missing(download, *listed) if listed else {})


def _need(download: Download, sizes: dict[str, int]) -> disk.Need:
    return disk.Need(download.repo, sum(sizes.values()), hub_cache_dir(), "HF_HUB_CACHE")


def listing(download: Download) -> tuple[str, dict[str, int]]:
    """The revision's commit, and the size of each file."""
    from huggingface_hub import HfApi, RepoFile

    api = HfApi()
    commit = str(api.model_info(download.repo, revision=download.revision, timeout=10).sha)
    tree = api.list_repo_tree(download.repo, revision=commit, recursive=True)
    return commit, {entry.path: entry.size for entry in tree if isinstance(entry, RepoFile)}


@cache  # Each entrant of a sweep asks.
def _first_listing(download: Download, endpoint: str) -> tuple[str, dict[str, int]] | None:
    try:
        return listing(download)
    except Exception:  # `fetch` explains it.
        return None


def _missing(download: Download, commit: str, sizes: dict[str, int]) -> dict[str, int]:
    snapshot = hub_repo_dir(download.repo) / "snapshots" / commit
    return {name: sizes[name] for name in needed(download, sizes) if not (snapshot / name).exists()}


def needed(download: Download, names: Collection[str]) -> list[str]:
    """Those of a repository's files that an engine reads. None of them if it has no weights to load."""
    if download.format == "gguf":
        shards = _gguf_shards(download.gguf, names)
        projector = download.with_projector and shards and choose_projector(shards[0], names)
        return [*shards, projector] if projector else shards
    paths = (path for path in map(PurePosixPath, sorted(names)) if _LOADED_FOLDER.fullmatch(str(path.parent)))
    loaded = [str(path) for path in paths if not _FROM_TRAINING.match(path.name)]
    beside = [name for name in loaded if _BESIDE_WEIGHTS.fullmatch(name)]
    if download.format == "tokenizer":
        return beside
    for suffix in _WEIGHTS:
        if weights := [name for name in loaded if name.endswith(suffix)]:
            # Mistral's repositories hold the weights twice, once under this name.
            once = [name for name in weights if name.startswith("consolidated") == (download.format == "mistral")]
            return [*beside, *(once or weights)]
    return []


def _gguf_shards(wanted: str, names: Collection[str]) -> list[str]:
    models = sorted(name for name in names if name.endswith(".gguf") and not re.search("mmproj|imatrix", name))
    for tag in [wanted] if wanted else ["Q4_K_M", "Q8_0", "gguf"]:
        pattern = rf"(^|[-./]){re.escape(tag)}($|\.gguf$|-\d+-of-)"
        # The shortest, or Q4_K_M could be taken for UD-Q4_K_M.
        if matching := sorted((name for name in models if re.search(pattern, name, re.IGNORECASE)), key=len):
            return [name for name in models if _SHARD.sub("", name) == _SHARD.sub("", matching[0])]
    return []


def _nothing_to_load(download: Download, names: Collection[str]) -> str:
    ggufs = ", ".join(sorted({_SHARD.sub("", name) for name in names if name.endswith(".gguf")}))
    if download.format == "gguf":
        return f"{download.repo} has no such GGUF file. It has {ggufs or 'none at all'}. Change `model`."
    advice = f"Name one of its GGUF files, as in {download.repo}:Q8_0." if ggufs else "Check its name."
    return f"{download.repo} holds no {download.format} that an engine can load. {advice}"


def _cached(download: Download) -> Snapshot | None:
    folder = hub_repo_dir(download.repo)
    ref = folder / "refs" / download.revision
    commit = ref.read_text().strip() if ref.is_file() else download.revision
    snapshot = folder / "snapshots" / commit
    files = needed(download, [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()])
    shard_counts = [int(found[1]) for name in files if (found := _SHARD.search(name))]
    is_whole = files and len(shard_counts) >= max(shard_counts, default=0)
    return Snapshot(commit, files, was_present=True) if is_whole else None


def _download(download: Download, commit: str, sizes: dict[str, int], on_status: Callable[[str], None]) -> None:
    from huggingface_hub import HfApi
    from huggingface_hub.utils.tqdm import tqdm

    repo, folder, total = download.repo, hub_cache_dir(), sum(sizes.values())
    disk.require_room([_need(download, sizes)])
    finished = shown = 0

    class Progress(tqdm):
        """The hub client reports only to a progress bar. This one draws nothing, and speaks at each hundredth."""

        def __init__(self, **options: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call]
            self.received = options.get("initial", 0)

        def update(self, n: float | None = 1) -> None:
            nonlocal shown
            self.received += n or 0
            if finished + self.received - shown >= total / 100:
                shown = finished + self.received
                on_status(f"downloading {repo}: {shown / 1e6:,.0f} of {total / 1e6:,.0f} MB")

    for name, size in sizes.items():
        try:
            HfApi().hf_hub_download(repo, name, revision=commit, cache_dir=folder, tqdm_class=Progress)
        except Exception as error:
            advice = f"Check the network, and that {folder} can be written. Files that arrived whole are kept."
            raise _explained(download, error, advice) from None
        finished += size


def _note_revision(ref: Path, commit: str) -> None:
    """An engine that is offline finds the commit by this file. TGI's router does so even if given the commit."""
    try:
        if not ref.is_file() or ref.read_text() != commit:
            ref.parent.mkdir(parents=True, exist_ok=True)
            ref.write_text(commit)
    except OSError as error:
        raise EngineError(f"Could not write {ref}: {error.strerror}. Make it yours, or move HF_HUB_CACHE.") from None


def refusal(error: Exception, model: str, revision: str | None) -> str | None:
    """The cause and next step, if the error is the hub's refusal."""
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return (
                f"{model} is gated. Accept its terms on the Hugging Face hub, "
                "and set HF_TOKEN to a token of that account."
            )
        case errors.RepositoryNotFoundError():
            return f"The Hugging Face hub has no model {model}. Check its name; for a private one, set HF_TOKEN."
        case errors.RevisionNotFoundError():
            return f"{model} has no revision {revision}. Check `revision`."
    return None


def _explained(download: Download, error: Exception, advice: str) -> EngineError:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    if disk.is_full(str(error)):
        advice = "The disk is full. Free some space, or set HF_HUB_CACHE to a folder on a larger disk."
    refused = refusal(error, download.repo, download.revision)
    return EngineError(refused or f"Could not download {download.repo}: {reason}\n{advice}")
