"""A stream of BAM bytes as its header and its records, checked so that kernels may trust them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from metatrawl.reads import bam_kernels as kernels
from metatrawl.reads.bam_bytes import BrokenAlignmentsError
from metatrawl.reads.bam_kernels import HEAD, HEAD_BYTES, Heads
from metatrawl.reads.batch import Bytes, Integers

_CIRCULAR = re.compile(rb"^@SQ(?=[^\n]*\tTP:circular\b)[^\n]*?\tSN:([^\t\r\n\0]+)", re.MULTILINE)
_LARGEST_RECORD = 1 << 28
_FLAGS_AT = 18
"""Where in a record its flags begin."""
_WHOLE_HEAD = np.dtype((np.void, HEAD_BYTES))
"""NumPy copies this several times faster than a record of fields."""


@dataclass(frozen=True)
class BamRecords:
    """Records that are still bytes, from `starts` in `text`."""

    text: Bytes
    starts: Integers
    heads: Heads

    @classmethod
    def find(cls, text: Bytes) -> tuple[Self, int]:
        """Find the whole records in `text`. Returns them, and the offset at which they end."""
        starts = np.empty(len(text) // HEAD_BYTES, np.int64)
        count, end = kernels.find_records(text, starts)
        if end + HEAD_BYTES <= len(text) and not HEAD_BYTES <= 4 + text[end:][:4].view("<i4").item() <= _LARGEST_RECORD:
            raise BrokenAlignmentsError("a record has an impossible size")
        at_any_byte = np.ndarray(max(0, len(text) - HEAD_BYTES + 1), _WHOLE_HEAD, text, strides=(1,))
        return cls(text, starts[:count], at_any_byte[starts[:count]].view(HEAD)), end

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: NDArray | slice) -> "BamRecords":
        return BamRecords(self.text, self.starts[chosen], self.heads.view(_WHOLE_HEAD)[chosen].view(HEAD))

    def check(self, contigs: int) -> None:
        """Refuse records whose fields would lead a kernel out of bounds."""
        heads, length = self.heads, self.heads["length"].astype(np.int64)
        needed = HEAD_BYTES - 4 + 4 * heads["steps"].astype(np.int64) + heads["name_length"] + (3 * length + 1) // 2
        if np.any((length < 0) | (heads["name_length"] == 0) | (needed > heads["size"])):
            raise BrokenAlignmentsError("a record is shorter than its fields")
        if np.any((heads["contig"] < -1) | (heads["contig"] >= contigs)):
            raise BrokenAlignmentsError("a record lies on a scaffold that the header lacks")

    def name(self, index: int) -> str:
        name = self.text[self.starts[index] + HEAD_BYTES :][: self.heads["name_length"][index] - 1]
        return name.tobytes().decode(errors="replace")

    def name_lengths(self) -> Integers:
        return self.heads["name_length"].astype(np.int64) - 1

    def mates(self, chosen: Integers, name_lengths: Integers) -> Integers:
        """Pair the chosen records by name. Returns, for each, its mate's index among them, or -1.

        Only the first `name_lengths` letters of each name are compared.
        """
        mates, table = np.full(len(chosen), -1), np.full(2 << len(chosen).bit_length(), -1)
        kernels.pair_by_name(self.text, self.starts[chosen], name_lengths, table, mates)
        return mates

    def suffixed_mates(self, chosen: Integers, name_lengths: Integers) -> tuple[Integers, Integers]:
        """Pair records with names like x/1 and x/2. Returns the mates, and the names' lengths without such endings.

        SRR1.1 and SRR1.2 look alike too, so each record must also give the other's place as its mate's.
        """
        shorter = name_lengths.copy()
        kernels.shorten_to_fragments(self.text, self.starts[chosen], shorter)
        mates = self.mates(chosen, shorter)
        own, other = self[chosen].heads, self[chosen[mates]].heads
        names_other = (own["mate_position"] == other["position"]) & (own["mate_contig"] == other["contig"])
        sure = (mates >= 0) & names_other & names_other[mates]
        return np.where(sure, mates, -1), np.where(sure, shorter, name_lengths)

    def fragment_hashes(self) -> Integers:
        """Hashes of the names, equal for all that either way of pairing could take for mates."""
        lengths = self.name_lengths()
        kernels.shorten_to_fragments(self.text, self.starts, lengths)
        return kernels.hash_names(self.text, self.starts, lengths)

    def as_bytes(self) -> bytes:
        text, ends = self.text.data, self.starts + 4 + self.heads["size"]
        return b"".join([text[start:end] for start, end in zip(self.starts.tolist(), ends.tolist(), strict=True)])


class BamStream:
    """A BAM file being read. The header is read at once, and `contigs` has the name and length of each scaffold.

    `circular` names those that it marks with TP:circular.
    """

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread = chunks, bytearray()
        self.ended = False
        self._added: Bytes | None = None
        if self._take(4) != b"BAM\1":
            raise BrokenAlignmentsError("it does not begin like one")
        self.circular = {name.decode(errors="replace") for name in _CIRCULAR.findall(bytes(self._take(self._number())))}
        self.contigs = [
            (self._take(self._number())[:-1].decode(errors="replace"), self._number()) for _ in range(self._number())
        ]

    def add_flags(self, flags: Bytes) -> None:
        """Add some of SAM's eight lowest flags to each record to come, as an earlier reading has decided."""
        self._added = flags

    def read(self, before: bytes, size: int) -> BamRecords:
        """Read the whole records of the next `size` bytes or more. The records in `before` are put in front of them."""
        self._fill(len(self._unread) + size)
        text = np.frombuffer(bytearray().join([before, self._unread]), np.uint8)
        records, end = BamRecords.find(text)
        records.check(len(self.contigs))
        self._unread = bytearray(text[end:].data)
        if self.ended and self._unread:
            raise BrokenAlignmentsError("it ends inside a record")
        if self._added is not None:
            new = records.starts.searchsorted(len(before))
            added, self._added = np.split(self._added, [len(records) - new])
            if len(added) < len(records) - new:
                raise BrokenAlignmentsError("it changed while it was read")
            records.heads["flags"][new:] |= added
            text[records.starts[new:] + _FLAGS_AT] |= added  # records that wait for a mate are read from here again
        return records

    def _fill(self, size: int) -> None:
        while len(self._unread) < size and not self.ended:
            self.ended = (chunk := next(self._chunks, None)) is None
            self._unread += chunk or b""

    def _take(self, size: int) -> bytearray:
        self._fill(size)
        if len(taken := self._unread[:size]) < size:
            raise BrokenAlignmentsError("it ends inside its header")
        del self._unread[:size]
        return taken

    def _number(self) -> int:
        return int.from_bytes(self._take(4), "little")
