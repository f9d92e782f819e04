"""How much traffic a step sends."""

from typing import Any, Self


class Load(dict[str, float]):
    """A level of one kind: Load(concurrency=16), Load(rate=2.5) in requests a second, or Load(speed=2) of a trace.

    It is a dict of one entry because that is how it is saved. Loads of different kinds refuse to be ordered.
    """

    @classmethod
    def of(cls, kind: str, level: float) -> Self:
        return cls({kind: level})

    @property
    def kind(self) -> str:
        (kind,) = self
        return kind

    @property
    def level(self) -> float:
        (level,) = self.values()
        return level

    @property
    def is_closed(self) -> bool:
        """Whether it is a number of users, each of whom waits for a reply before sending again."""
        return self.kind == "concurrency"

    def __lt__(self, other: Self) -> bool:
        if self.kind != other.kind:
            raise TypeError(f"A {self.kind} is neither above nor below a {other.kind}.")
        return self.level < other.level

    def __hash__(self) -> int:  # type: ignore[override]
        return hash((self.kind, self.level))


def decode_load(_: type, saved: Any) -> Load:
    """The hook through which msgspec reads one."""
    if not isinstance(saved, dict) or [type(level) for level in saved.values()] not in ([int], [float]):
        raise ValueError('A load is one kind and its level, as in {"concurrency": 16}')
    return Load(saved)
