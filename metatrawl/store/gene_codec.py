"""The statistics of one genome's genes in one sample, as compressed bytes. docs/formats.md describes the layout."""

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from numpy.typing import NDArray

from metatrawl.store.codec import pack_integers, unpack_integers

MEASURES = ("coverage", "breadth", "ber", "ref_ani")
GENE_STATS = pa.schema(
    {"genome": pa.string(), "gene": pa.string()} | dict.fromkeys(MEASURES, pa.float64()) | {"length": pa.int64()}
)
_FRAME_SIZES = struct.Struct(f"<{1 + len(MEASURES)}I")


@dataclass(frozen=True, eq=False)
class GeneList:
    """The genes that rows are about. An import may lack their lengths."""

    names: pa.Array
    lengths: pa.Array

    @cached_property
    def name_order(self) -> pa.Array:
        return pc.sort_indices(self.names)

    @cached_property
    def divisors(self) -> NDArray[np.float64]:
        """The lengths, with NaN for those that are not known."""
        return self.lengths.to_numpy(zero_copy_only=False).astype(np.float64)

    def numbers_in(self, stored: "GeneList") -> NDArray[np.int64] | None:
        """Return each gene's place among the `stored`, unless one is not there with the same name and length."""
        numbers = pa.array(np.arange(len(self.names)))
        if not self.names.equals(stored.names):
            numbers = pc.index_in(self.names, stored.names)
        if numbers.null_count or not stored.lengths.take(numbers).equals(self.lengths):
            return None
        return numbers.to_numpy().astype(np.int64)


def encode_part(rows: pa.Table, stored: GeneList | None) -> tuple[bytes, bool]:
    """Compress one genome's rows, and tell whether their names and lengths were left to the `stored` genes."""
    genes = GeneList(rows["gene"].combine_chunks(), rows["length"].combine_chunks())
    numbers = genes.numbers_in(stored) if stored else None
    if numbers is None:
        which = zstandard.compress(json.dumps([genes.names.to_pylist(), genes.lengths.to_pylist()]).encode())
    else:
        which = pack_integers(np.diff(numbers, prepend=-1))
    frames = [which, *(_encode_measure(rows[name].to_numpy(), genes.divisors) for name in MEASURES)]
    return _FRAME_SIZES.pack(*map(len, frames)) + b"".join(frames), numbers is not None


def decode_part(part: bytes, stored: GeneList | None, columns: Sequence[str]) -> tuple[GeneList, dict[str, pa.Array]]:
    """Return the part's genes, and those of the columns that it holds. `stored` is None if it names its own genes."""
    ends = accumulate(_FRAME_SIZES.unpack_from(part), initial=_FRAME_SIZES.size)
    which, *frames = (part[start:end] for start, end in pairwise(ends))
    genes = _decode_genes(which, stored)
    found = {"gene": genes.names, "length": genes.lengths}
    found |= {
        name: _decode_measure(frame, genes) for name, frame in zip(MEASURES, frames, strict=True) if name in columns
    }
    return genes, {name: values for name, values in found.items() if name in columns}


@lru_cache(maxsize=4)  # a genome's samples mostly have the same genes
def _decode_genes(frame: bytes, stored: GeneList | None) -> GeneList:
    if stored is None:
        names, lengths = json.loads(zstandard.decompress(frame))
        return GeneList(pa.array(names, pa.string()), pa.array(lengths, pa.int64()))
    numbers = np.cumsum(unpack_integers(frame).view(np.int32)) - 1
    return GeneList(stored.names.take(numbers), stored.lengths.take(numbers))


def _encode_measure(values: NDArray[np.float64], lengths: NDArray[np.float64]) -> bytes:
    """A mean over a gene is a whole number divided by its length, and that number takes far less room."""
    if np.isnan(values).all():
        return b""
    with np.errstate(all="ignore"):
        sums = np.rint(values * lengths).astype(np.uint32)
        if np.array_equal(sums / lengths, values):
            return pack_integers(sums)
    return pack_integers(values.astype("<f8").view("<u4").reshape(-1, 2).T)


def _decode_measure(frame: bytes, genes: GeneList) -> pa.Array:
    if not frame:
        return pa.nulls(len(genes.names), pa.float64())
    if len(integers := unpack_integers(frame)) == len(genes.names):
        return pa.array(integers / genes.divisors)
    values = np.column_stack(list(integers.reshape(2, -1))).view("<f8").ravel()
    return pa.array(values, mask=np.isnan(values))
