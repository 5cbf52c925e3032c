"""The store's sketches of samples' reads, and its lists of the genomes that samples were screened for."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from metatrawl.errors import DamagedFileError
from metatrawl.io.files import published
from metatrawl.io.fingerprints import digest
from metatrawl.io.notes import read_note, write_note

_SHARE_OF_COUNTS = 0.2
_ALWAYS_ALLOWED_BYTES = 1 << 16


@dataclass(frozen=True)
class Sketches:
    """A sketch is named by a hash of its sample's name and one of its content, so that a purge finds even a stray."""

    store: Path

    def room_beside(self, profile_file: str | None) -> int:
        """The bytes that the sketch of a sample with this file of counts may take."""
        counts = (self.store / profile_file).stat().st_size if profile_file else 0
        return max(_ALWAYS_ALLOWED_BYTES, int(_SHARE_OF_COUNTS * counts))

    def add(self, sample_id: str, content: bytes) -> str:
        """Write a sketch, and return its path in the store. Nothing reads it until the catalog names that."""
        name = f"{_prefix(sample_id)}{_checksum(content)}.sketch"
        with published(self.store / name, via=self.store) as partial:
            partial.write_bytes(content)
        return name

    def read(self, name: str) -> bytes:
        path = self.store / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise DamagedFileError(f"{path} is missing") from None
        if not path.stem.endswith(_checksum(content)):
            raise DamagedFileError(f"{path} is damaged: its content does not match its checksum")
        return content

    def remove(self, sample_id: str, but: str | None = None) -> list[Path]:
        """Delete a sample's sketches, and return them."""
        paths = [path for path in self.store.glob(f"{_prefix(sample_id)}*") if not (but and path == self.store / but)]
        for path in paths:
            path.unlink(missing_ok=True)
        return paths

    def lists_genomes(self, databases_id: str) -> bool:
        return self._list_file(databases_id).exists()

    def list_genomes(self, databases_id: str, lengths: dict[str, int]) -> None:
        """Note the name and the length of each genome that these databases have."""
        write_note(self._list_file(databases_id), {"genomes": lengths, "checksum": digest(lengths)})

    def listed_genomes(self, databases_id: str) -> dict[str, int]:
        """A list that is lost or damaged reads as empty, so that no genome is taken to have been looked for."""
        try:
            note = read_note(self._list_file(databases_id)) or {}
        except DamagedFileError:
            return {}
        return note["genomes"] if note.get("checksum") == digest(note.get("genomes")) else {}

    def _list_file(self, databases_id: str) -> Path:
        return self.store / "screens" / f"{digest(databases_id)}.json"


def _prefix(sample_id: str) -> str:
    name = digest(sample_id)
    return f"sketches/{name[:2]}/{name}-"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
