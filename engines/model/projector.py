"""A GGUF model keeps the part that reads pictures in a second file, its projector or "mmproj"."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

_BEST_FIRST = ("bf16", "f16", "f32")  # A quantized one comes last, as it is not the weights that rivals run.


def choose_projector(model: str, names: Iterable[str]) -> str | None:
    """Of the files of one folder or repository: one that is named after the model, or else after no model."""

    def family(name: str) -> str:
        stem = PurePosixPath(name).stem.lower().replace("mmproj", "").replace("model", "")
        for kind in (*_BEST_FIRST, "q8_0"):
            stem = stem.replace(kind, "")
        return stem.strip("-_.")

    def rank(name: str) -> tuple[int, int, str]:
        kind = next((at for at, kind in enumerate(_BEST_FIRST) if kind in name.lower()), len(_BEST_FIRST))
        return -len(family(name)), kind, name

    projectors = (name for name in names if "mmproj" in PurePosixPath(name).name.lower() and name.endswith(".gguf"))
    return min((name for name in projectors if family(model).startswith(family(name))), key=rank, default=None)


def projector_beside(model: str) -> str | None:
    """None for a model that is not a path."""
    file = Path(model)
    names = (path.name for path in file.parent.glob("*.gguf") if path.is_file()) if file.is_absolute() else ()
    name = choose_projector(file.name, names)
    return name and str(file.with_name(name))
