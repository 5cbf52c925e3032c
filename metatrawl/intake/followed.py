"""The files and folders that a project looks at on every run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metatrawl.errors import InputError
from metatrawl.io.files import user_path
from metatrawl.log import left_out
from metatrawl.project.catalog import Project

KEY = "followed_inputs"


class FollowedInput(NamedTuple):
    """A file or folder that is there. One that `is_new` has not been given before, so it must not be empty."""

    path: Path
    is_new: bool


class Followed:
    """For each kind of input, its paths as the catalog keeps them, each with a note of what was last read from it."""

    def __init__(self, project: Project, remembered: Mapping[str, Any], forget: bool) -> None:
        self._project = project
        self._before: Mapping[str, Mapping[str, Any]] = remembered.get(KEY, {})
        self.notes = {} if forget else {kind: dict(paths) for kind, paths in self._before.items()}

    def look(self, kind: str, given: Sequence[Path | str] | None) -> list[FollowedInput]:
        """Follow the given paths too, and return all of this kind. A known one may be gone, as into an archive."""
        before = self._before.get(kind, {})
        for path in map(user_path, given or ()):
            key = self._key(path)
            if not (path.exists() or key in before):
                raise InputError(f"{path}, which is given as {kind}, does not exist")
            self.notes.setdefault(kind, {}).setdefault(key, before.get(key, {}))
        found = [FollowedInput(self._project.locate(key), key not in before) for key in self.notes.get(kind, ())]
        for gone in (each for each in found if not each.path.exists()):
            left_out("it is no longer there; what it brought stays in the project", **{kind: gone.path})
        return [each for each in found if each.path.exists()]

    def note(self, kind: str, path: Path) -> dict[str, Any]:
        return self.notes[kind][self._key(path)]

    def set_note(self, kind: str, path: Path, note: dict[str, Any]) -> None:
        self.notes[kind][self._key(path)] = note

    def _key(self, path: Path) -> str:
        return self._project.portable(path.resolve() if path.name in ("", "..") else path)
