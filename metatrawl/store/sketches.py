"""The store's sketches of samples' reads, and its lists of the genomes that samples were screened for."""

from pathlib import Path

from metatrawl.errors import DamagedFileError
from metatrawl.io.fingerprints import digest
from metatrawl.io.notes import read_note, write_note
from metatrawl.store.sample_files import SampleFiles

_SHARE_OF_COUNTS = 0.2
_ALWAYS_ALLOWED_BYTES = 1 << 16


class Sketches(SampleFiles):
    FOLDER, SUFFIX = "sketches", ".sketch"

    def room_beside(self, profile_file: str | None) -> int:
        """The bytes that the sketch of a sample with this file of counts may take."""
        counts = (self.store / profile_file).stat().st_size if profile_file else 0
        return max(_ALWAYS_ALLOWED_BYTES, int(_SHARE_OF_COUNTS * counts))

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
