"""What a check finds, and the one way in which a repair takes a file out of use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from metatrawl.errors import MetaTrawlError
from metatrawl.io.fingerprints import stamp
from metatrawl.process.parallel import ordered_map
from metatrawl.project.replacing import name_aside

Item = TypeVar("Item")

_NAMED = 10


@dataclass(frozen=True)
class Problem:
    """Something that a check has found, and what can be done about it.

    `repair` does what `remedy` says. Without one, the remedy is the user's. `then` is a command to run after it.

    A repair may return something to tell the user. A problem `is_marked` if it has had its repair, and only waits for
    the command `then`.
    """

    cause: str
    remedy: str
    repair: Callable[[], str | None] | None = None
    then: str | None = None
    is_marked: bool = False


@dataclass(frozen=True)
class Checked:
    files: int
    problems: Sequence[Problem]


def check_each(check: Callable[[Item], Iterable[Problem]], items: Sequence[Item], threads: int) -> Checked:
    """Check the items on threads. A file that cannot be read is not called damaged, and stops no other check."""

    def problems(item: Item) -> list[Problem]:
        try:
            return list(check(item))
        except (MetaTrawlError, OSError) as error:
            return [Problem(str(error), "Put that right, and verify again.")]

    return Checked(len(items), [problem for found in ordered_map(problems, items, threads) for problem in found])


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def setting_aside(*paths: Path) -> Callable[[], None]:
    """Return a repair that renames files to NAME.damaged, unless they have been written again since the check."""
    stamps = {path: stamp(path) for path in paths}

    def set_aside() -> None:
        for path in paths:
            if stamps[path] and stamp(path) == stamps[path]:
                path.rename(name_aside(path))

    return set_aside
