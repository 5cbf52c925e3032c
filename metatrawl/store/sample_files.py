"""Files of the store that belong to one sample each."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from metatrawl.errors import DamagedFileError
from metatrawl.io.files import published
from metatrawl.io.fingerprints import digest


@dataclass(frozen=True)
class SampleFiles:
    """Each is named by a hash of its sample's name and one of its content, so that a purge finds even a stray."""

    FOLDER: ClassVar[str]
    SUFFIX: ClassVar[str]

    store: Path

    def add(self, sample_id: str, content: bytes) -> str:
        """Write a file, and return its path in the store. Nothing reads it until the catalog names that."""
        name = f"{self._prefix(sample_id)}{checksum(content)}{self.SUFFIX}"
        with published(self.store / name, via=self.store) as partial:
            partial.write_bytes(content)
        return name

    def read(self, name: str) -> bytes:
        path = self.store / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise DamagedFileError(f"{path} is missing") from None
        if not path.stem.endswith(checksum(content)):
            raise DamagedFileError(f"{path} is damaged: its content does not match its checksum")
        return content

    def remove(self, sample_id: str, but: str | None = None) -> list[Path]:
        """Delete a sample's files, and return them."""
        found = self.store.glob(f"{self._prefix(sample_id)}*")
        paths = [path for path in found if not (but and path == self.store / but)]
        for path in paths:
            path.unlink(missing_ok=True)
        return paths

    def _prefix(self, sample_id: str) -> str:
        name = digest(sample_id)
        return f"{self.FOLDER}/{name[:2]}/{name}-"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
