"""Adapters in other people's Python. Whatever goes wrong in one is reported under its name."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.readiness import FIRST_REQUEST, suited_to
from deadheat.loadgen.common.errors import DeadheatError, InputError
from deadheat.loadgen.transport.dialect import Dialect
from deadheat.loadgen.transport.framing import FRAMERS
from deadheat.loadgen.workers import by_path
from deadheat.plan.adapter import NAME

GROUP = "deadheat.adapters"


def installed() -> dict[str, list[EntryPoint]]:
    """By name, and not yet imported."""
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name.lower(), []).append(point)
    return found


def origin(point: EntryPoint) -> str:
    return f"{point.value}, of the package {point.dist.name}" if point.dist else point.value


def from_entry_point(point: EntryPoint) -> Adapter:
    return _made(point.load, point.name, f"{point.name} ({origin(point)})")


def from_file(path: Path, class_name: str) -> Adapter:
    if not class_name:
        raise InputError(f"Say which class of {path.name} is the adapter, as in {path.name}:MyEngine.")
    if not path.is_file():
        raise InputError(f"There is no file {path} to take the adapter {class_name} from. Check the path.")

    def find() -> object:
        defined = vars(by_path.load(path))
        if class_name not in defined:
            raise LookupError(f"the file defines no {class_name}")
        return defined[class_name]

    return _made(find, class_name, f"{path}:{class_name}")


def _made(find: Callable[[], object], default_name: str, label: str) -> Adapter:
    try:
        found = find()
        if not (isinstance(found, type) and issubclass(found, Adapter)):
            raise TypeError("it is not a subclass of deadheat.Adapter")
        # A subclass of a built-in adapter must not pass for that one in a report.
        name = vars(found).get("name", default_name).lower()
        if not NAME.fullmatch(name):
            raise ValueError("its name may hold only letters, digits, - and _")
        adapter = found()
    except (Exception, SystemExit) as error:
        raise InputError(f"The plug-in {label} is broken: {_fault(error)}. Mend it, or leave it out.") from error
    vars(adapter).update(name=name, summary=getattr(adapter, "summary", "A plug-in"))
    for method, _ in inspect.getmembers(Adapter, inspect.isfunction):
        setattr(adapter, method, _guarded(getattr(adapter, method), method, label))
    return adapter


def _guarded(method: Callable[..., Any], name: str, label: str) -> Callable[..., Any]:
    """An EngineError costs one entrant its launch, where any other would end the race."""

    @functools.wraps(method)
    def call(*args: Any, **options: Any) -> Any:
        try:
            result = method(*args, **options)
            if name == "dialect":
                _try_out(result)
            return iter(list(result)) if isinstance(result, Iterator) else result
        except DeadheatError:
            raise
        except Exception as error:
            raise EngineError(f"The plug-in {label} failed in {name}(): {_fault(error)}. Mend it.") from error

    return call


def _try_out(dialect: Dialect) -> None:
    """Here a fault can be named. In a load worker it would only be a death."""
    if dialect.framing not in FRAMERS or not dialect.path.startswith("/"):
        raise ValueError('a dialect needs a path that begins with a slash, and a framing of "sse", "ndjson" or "json"')
    dialect.body(suited_to("embeddings" if dialect.framing == "json" else "chat", FIRST_REQUEST), "model")
    try:
        by_path.dumps(dialect)
    except Exception as error:
        raise TypeError(f"a dialect must survive pickling, so define it at the top of its file ({error})") from None


def _fault(error: BaseException) -> str:
    """The exception, and the last line that it passed through, other than those that loaded or called the plug-in."""
    ours = (__file__, by_path.__file__)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename not in ours]
    frames = [frame for frame in frames if "importlib" not in frame.filename]
    where = f", at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
