"""Writing files where a user's own may lie. A note of each file's mark tells ours from theirs."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.io.files import locked, published
from metatrawl.io.fingerprints import mark_of
from metatrawl.io.notes import read_note, write_note


class NotOurFileError(InputError):
    def __init__(self, path: Path, flag: str) -> None:
        super().__init__(
            f"{path} is not as this command wrote it, and would be replaced. Move it away, or give another {flag}."
        )


@contextmanager
def replacing_own(paths: Sequence[Path], flag: str) -> Iterator[list[Path]]:
    """Yield a temporary name for each of some files of one folder, and put them in place once all are written.

    If any would change a file that we did not write, or that was edited since, none is put in place.
    `flag` is the option by which the user chose the place.
    """
    with ExitStack() as lock, ExitStack() as renames:  # the lock is freed only after the renames
        partials = [renames.enter_context(published(path)) for path in paths]
        yield partials
        ours = {path: new for path, new in zip(paths, partials, strict=True) if _becomes_ours(path, new, flag)}
        if ours:
            lock.enter_context(locked(_note(paths[0]).with_name("written.lock")))
        for path, new in ours.items():
            # Both the old file and the new, so that a kill leaves none that seems to be the user's.
            write_note(_note(path), {"marks": [mark_of(file) for file in (path, new) if file.exists()]})


def is_ours(path: Path) -> bool:
    """Whether `replacing_own` wrote the file, and nobody has changed it since."""
    marks = (read_note(_note(path)) or {}).get("marks", ()) if path.is_file() and not path.is_symlink() else ()
    return bool(marks) and mark_of(path) in marks


def _becomes_ours(path: Path, new: Path, flag: str) -> bool:
    """A user's file that has the new content already loses nothing, and stays theirs. Any other is refused."""
    if not os.path.lexists(path):
        return True
    if is_ours(path):
        return True
    if path.is_file() and not path.is_symlink() and filecmp.cmp(path, new, shallow=False):
        return False
    raise NotOurFileError(path, flag)


def _note(path: Path) -> Path:
    return path.parent / ".metatrawl" / f"{path.name}.written.json"
