"""Alignments that cross the origin of a circular scaffold, as the SAM specification allows with TP:circular."""

import numpy as np
from numpy.typing import NDArray

from metatrawl.profile.alignments import DELETION, DIFFERENT, EQUAL, INSERTION, MATCH, SKIP, SOFT_CLIP, Alignments
from metatrawl.profile.target import Axis

_SPANS_CELLS = np.isin(np.arange(16), [MATCH, DELETION, SKIP, EQUAL, DIFFERENT])
_USES_BASES = np.isin(np.arange(16), [MATCH, INSERTION, SOFT_CLIP, EQUAL, DIFFERENT])


def clipped_at_origins(alignments: Alignments, is_circular: NDArray[np.bool_], axis: Axis) -> Alignments:
    """Clip what runs past a circular scaffold's end, as an aligner that took it for linear would have done."""
    records, cigars = alignments.records, alignments.cigars
    spanned = np.append(0, np.cumsum((cigars >> 4) * _SPANS_CELLS[cigars & 15], dtype=np.int64))
    room = axis.ends[records["scaffold"]] - records["start"]
    crosses = is_circular & (room > 0) & (spanned[records["cigar_end"]] - spanned[records["cigar_begin"]] > room)
    added: list[int] = []
    for index in np.flatnonzero(crosses):
        record, begin = records[index], len(cigars) + len(added)
        added += _clipped(cigars[record["cigar_begin"] : record["cigar_end"]].tolist(), int(room[index]))
        record["cigar_begin"], record["cigar_end"] = begin, len(cigars) + len(added)
    return alignments._replace(cigars=np.append(cigars, np.array(added, np.uint32)))


def _clipped(steps: list[int], room: int) -> list[int]:
    kept, clips = [], []
    for step in steps:
        length, operation = step >> 4, step & 15
        inside = min(length, room) if _SPANS_CELLS[operation] or not room else length
        if inside:
            kept.append(inside << 4 | operation)
        room -= inside if _SPANS_CELLS[operation] else 0
        if length > inside and _USES_BASES[operation]:
            clips.append(length - inside << 4 | SOFT_CLIP)
    return kept + clips
