"""What a container sees of this machine's disk: its models, read-only, and a folder of its own."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from deadheat.engines.common.cache import hub_repo_dir
from deadheat.engines.model import hub
from deadheat.engines.runtimes.base import Fetched, Recipe

_HUB_HOME = "/deadheat"
_HUB_CACHE = f"{_HUB_HOME}/hub"


class Mount(NamedTuple):
    source: Path
    target: str
    mode: str

    def __str__(self) -> str:
        return f"{self.source}:{self.target}:{self.mode}"


def fetch_models(
    recipe: Recipe, on_status: Callable[[str], None], facts: dict[str, str | int | float]
) -> Fetched | None:
    """Outside the container, which so needs no hub token. The model's commit is added to `facts`."""
    snapshots = {download: hub.fetch(download, on_status) for download in recipe.downloads}
    was_present = all(each.was_present for each in snapshots.values())
    if not (model := recipe.model_download):
        return Fetched(was_present, None) if snapshots else None
    commit = facts["model_commit"] = snapshots[model].commit
    folder = f"{hub_folder(model)}/snapshots/{commit}"
    return Fetched.of_model(model, folder, snapshots[model].files, was_present=was_present)


def hub_folder(download: hub.Download) -> str:
    """Where a container finds the model."""
    return f"{_HUB_CACHE}/{hub_repo_dir(download.repo).name}"


def hub_variables(recipe: Recipe) -> dict[str, str]:
    if not recipe.downloads:
        return {}
    # TGI's three programs each look for the cache under another name.
    return {
        "HF_HOME": _HUB_HOME,
        "HF_HUB_CACHE": _HUB_CACHE,
        "HUGGINGFACE_HUB_CACHE": _HUB_CACHE,
        "HF_HUB_OFFLINE": "1",
    }


def make_folders(recipe: Recipe) -> None:
    for folder in (Path(recipe.site.state_dir), *(mount.source for mount in _hub_folders(recipe))):
        folder.mkdir(parents=True, exist_ok=True)


def mounts(recipe: Recipe) -> list[Mount]:
    """Local models keep their paths, so a command reads the same inside and outside."""
    state_dir = recipe.site.state_dir
    models = [*(Mount(path.resolve(), str(path), "ro") for path in recipe.local_paths), *_hub_folders(recipe)]
    found = [Mount(Path(state_dir), state_dir, "rw"), *models]
    # In the hub's cache a snapshot is links to blobs, and a blob may be a link to one that repositories share.
    for model in models:
        for link in sorted(model.source.glob("*")):
            if link.is_symlink() and link.exists() and not link.resolve().is_relative_to(model.source.resolve()):
                found.append(Mount(link.resolve(), os.path.normpath(model.target / link.readlink()), "ro"))
    return list(dict.fromkeys(found))


def _hub_folders(recipe: Recipe) -> list[Mount]:
    """Not a repository's whole folder: that may list files that we left out, and the hub client would miss them."""
    return [
        Mount(hub_repo_dir(download.repo) / part, f"{hub_folder(download)}/{part}", "ro")
        for download in recipe.downloads
        for part in ("refs", "snapshots", "blobs")
    ]
