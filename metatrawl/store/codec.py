"""Counts and sequences as compressed bytes. docs/formats.md describes the layout."""

import numpy as np
import zstandard
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN, Reference
from metatrawl.store.counts import GenomeCounts

COUNTS = ("steps", "large_steps", "sites", "top_bases", "other_counts")
BIAS, ESCAPE = 7, 15
_PIECE = 65_536
_STEP_PAIRS = (np.stack([np.arange(256) & 15, np.arange(256) >> 4], axis=1) - BIAS).astype(np.int32).view(np.int64)
_BASE_QUADS = (np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3).astype(np.uint8).view(np.uint32)

# Depth steps are noise: a search for repeats makes them larger and slower than entropy coding alone.
_NOISE = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)


def _compress(array: NDArray) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_NOISE).compress(np.ascontiguousarray(array).data)


def expand(blob: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(zstandard.decompress(blob), np.uint8)


def pack_integers(values: NDArray[np.integer]) -> bytes:
    """Compress 32-bit integers. They are split into four planes of bytes, so that small values take little room."""
    planes = values.astype("<u4").reshape(-1, 1).view(np.uint8).T
    return _compress(planes.ravel())


def unpack_integers(blob: bytes) -> NDArray[np.uint32]:
    return np.stack(list(expand(blob).reshape(4, -1)), axis=1).view("<u4").ravel()


def encode_counts(counts: GenomeCounts) -> dict[str, bytes]:
    depth = counts.depth
    steps = np.full(len(depth) + len(depth) % 2, BIAS, np.uint32)
    steps[: len(depth)] += depth
    steps[1 : len(depth)] -= depth[:-1]
    nibbles = np.minimum(steps, ESCAPE, out=np.empty(len(steps), np.uint8), casting="unsafe")
    pairs = nibbles.view("<u2")
    # The depth implies each site's top count, so a site needs that base and only the other counts.
    top = counts.site_counts.argmax(axis=1)
    others = np.take_along_axis(counts.site_counts, (top[:, None] + np.arange(1, 4)) & 3, axis=1)
    return {
        "steps": _compress((pairs | pairs >> 4).astype(np.uint8)),
        "large_steps": pack_integers(steps[nibbles == ESCAPE]),
        "sites": pack_integers(np.diff(counts.sites, prepend=0)),
        "top_bases": pack_integers((top - counts.reference.bases[counts.sites]) & 3),
        "other_counts": pack_integers(others),
    }


def _unpack_steps(pairs: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """In pieces, because `take` first widens its indices eightfold, and those should stay in the cache."""
    steps = np.empty(len(pairs), np.int64)
    for start in range(0, len(pairs), _PIECE):
        _STEP_PAIRS.take(pairs[start : start + _PIECE], out=steps[start : start + _PIECE], mode="clip")
    return steps.view(np.uint32)


def decode_counts(reference: Reference, blobs: dict[str, bytes]) -> GenomeCounts:
    steps = _unpack_steps(expand(blobs["steps"]))[: len(reference.bases)]
    if len(large := unpack_integers(blobs["large_steps"])):
        steps[steps == ESCAPE - BIAS] = large - np.uint32(BIAS)
    depth = np.cumsum(steps, out=steps)
    sites = np.cumsum(unpack_integers(blobs["sites"]), dtype=np.int64)
    top = (unpack_integers(blobs["top_bases"]) + reference.bases[sites]) & 3
    others = unpack_integers(blobs["other_counts"]).reshape(-1, 3)
    from_top = np.column_stack([depth[sites] - others[:, 0] - others[:, 1] - others[:, 2], others])
    return GenomeCounts(reference, depth, sites, np.take_along_axis(from_top, (np.arange(4) - top[:, None]) & 3, 1))


def encode_sequence(bases: NDArray[np.uint8]) -> dict[str, bytes]:
    quads = np.pad(bases & 3, (0, -len(bases) % 4)).view("<u4")
    return {
        "bases": _compress((quads | quads >> 6 | quads >> 12 | quads >> 18).astype(np.uint8)),
        "unknown": _compress(np.packbits(bases == UNKNOWN, bitorder="little")),
    }


def decode_sequence(length: int, blobs: dict[str, bytes]) -> NDArray[np.uint8]:
    bases = _BASE_QUADS.take(expand(blobs["bases"])).view(np.uint8)[:length]
    return bases | np.unpackbits(expand(blobs["unknown"]), count=length, bitorder="little") * np.uint8(UNKNOWN)
