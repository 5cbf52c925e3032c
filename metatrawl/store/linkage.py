"""Each sample's file of linkage, with a part for each genome that has links. docs/formats.md describes the layout."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from metatrawl.errors import VERIFY_ADVICE, DamagedFileError, FormatVersionError, require_version
from metatrawl.store.records import StoredGenome
from metatrawl.store.sample_files import SampleFiles, checksum

FORMAT_VERSION = 1
_SIGNATURE = b"metatrawl linkage "


class LinkageFiles(SampleFiles):
    FOLDER, SUFFIX = "linkage", ".links"

    def add_sample(self, sample_id: str, parts: Mapping[StoredGenome, Sequence[bytes]]) -> str:
        """Write the frames that `encode_links` gave for each genome, and return the file's path in the store."""
        index, contents, start = {}, [], 0
        for stored in sorted(parts, key=lambda stored: stored.genome):
            contents.append(content := b"".join(parts[stored]))
            sizes = [len(frame) for frame in parts[stored]]
            index[stored.genome] = {"start": start, "sizes": sizes, "digest": _digest(stored, content)}
            start += len(content)
        listed = json.dumps(index).encode() + b"\n"
        return self.add(sample_id, b"".join([_first_line(), _checksum_line(listed), listed, *contents]))

    def frames(self, name: str, stored: StoredGenome) -> list[bytes] | None:
        """Read and check one genome's part alone. None if the genome has no links."""
        with suppress(FileNotFoundError), (self.store / name).open("rb") as file:
            first, expected, listed = file.readline(100), file.readline(100), file.readline()
            if first == _first_line() and expected == _checksum_line(listed):
                if not (part := json.loads(listed).get(stored.genome)):
                    return None
                file.seek(file.tell() + part["start"])
                frames = [file.read(size) for size in part["sizes"]]
                if _digest(stored, b"".join(frames)) == part["digest"]:
                    return frames
        try:
            self.check(name)
        except FormatVersionError:
            raise
        except DamagedFileError as error:
            raise DamagedFileError(f"{error}.{VERIFY_ADVICE}") from None
        raise DamagedFileError(f"{self.store / name} does not belong to the sample's counts of {stored.genome}")

    def check(self, name: str) -> None:
        """Check a whole file against its name, and its version."""
        content = self.read(name)
        require_version(self.store / name, content[len(_SIGNATURE) : content.index(b"\n")].decode(), FORMAT_VERSION)


def _first_line() -> bytes:
    return b"%s%d\n" % (_SIGNATURE, FORMAT_VERSION)


def _checksum_line(line: bytes) -> bytes:
    return checksum(line).encode() + b"\n"


def _digest(stored: StoredGenome, content: bytes) -> str:
    """It covers the digest of the counts too, so that links are never read beside other counts."""
    return checksum(stored.digest.encode() + content)
