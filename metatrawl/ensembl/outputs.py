"""The folder of each database: a metadata file for each species, and versions.yml."""

import platform
import re
from contextlib import suppress
from pathlib import Path

import pymysql

from metatrawl import __version__
from metatrawl.ensembl.meta import Species
from metatrawl.files import file_name, published

_OUR_VERSIONS = re.compile(rb'^"?DB_METADATA"?:.*\n?([ \t].*\n?)*', re.MULTILINE)
_OUR_METADATA = re.compile(rb"taxon_id=.*\ngca=.*\nproduction_name=.*\n")


class DatabaseFolder:
    def __init__(self, outdir: Path, dbname: str) -> None:
        self._name = file_name(dbname)
        self._folder = outdir / self._name

    def write_species(self, species_id: int, species: Species) -> None:
        path = self._metadata(species_id)
        _update(path, _content(path), species.text.encode())

    def drop_species(self, species_id: int) -> None:
        """An earlier run's answer must not pass for this one's."""
        path = self._metadata(species_id)
        with suppress(OSError):
            if _OUR_METADATA.fullmatch(path.read_bytes()):
                path.unlink()

    def write_versions(self) -> None:
        """Other steps of a pipeline may have their sections in the file, and those stay."""
        versions = {"python": platform.python_version(), "pymysql": pymysql.VERSION_STRING, "metatrawl": __version__}
        ours = '"DB_METADATA":\n' + "".join(f"    {name}: {version}\n" for name, version in versions.items())
        before = _content(path := self._folder / "versions.yml")
        _update(path, before, (_OUR_VERSIONS.sub(b"", before).rstrip() + b"\n" + ours.encode()).lstrip(b"\n"))

    def _metadata(self, species_id: int) -> Path:
        """The name depends on nothing but the species, so no other table's run can take it."""
        return self._folder / f"{self._name}{'' if species_id == 1 else f'_species_{species_id}'}_metadata.txt"


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _update(path: Path, before: bytes, content: bytes) -> None:
    """A file that is right keeps its time, so that the next step of a pipeline does not run again."""
    if content != before:
        with published(path, durable=False) as partial:
            partial.write_bytes(content)
