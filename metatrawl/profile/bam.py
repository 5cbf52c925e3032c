"""SAM, BAM and CRAM records, in any order, as batches for the counter."""

import logging
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pysam
from numpy.typing import NDArray

from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.genomes.parsing import fasta_records
from metatrawl.jit import kernel, signed
from metatrawl.log import event
from metatrawl.profile import alignments as sam
from metatrawl.profile.alignments import RECORD, Alignments, cells_spanned, measure_identity
from metatrawl.profile.target import Axis, Target
from metatrawl.reads import fastq_kernels
from metatrawl.reads.batch import LONG_READS, MAX_READ_LENGTH, Bytes, Integers, hash_name
from metatrawl.reads.survey import ReadSurvey
from metatrawl.simd import WIDTH

BATCH_RECORDS = 8192
_NOT_PRIMARY = sam.SECONDARY | sam.SUPPLEMENTARY
_NO_OVERLAP = sam.ADDS_NO_BASES | sam.SUPPLEMENTARY | sam.MATE_UNMAPPED
_MISSING_QUALITY = "~"
"""A read without qualities passes every base-quality filter, as in samtools."""

Segment = pysam.AlignedSegment


@contextmanager
def open_alignments(path: Path, fastas: Sequence[Path], scratch: Path) -> Iterator[pysam.AlignmentFile]:
    """A user's file. Faults that show only while it is read are reported as its own too."""
    pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path), check_sq=False) as file:
            if not file.is_cram:
                yield file
                return
        # htslib would write its index beside the user's FASTA, and cannot read one that is plainly gzipped.
        with (copy := scratch / "cram_reference.fna").open("wb") as out:
            for header, letters in (record for fasta in fastas for record in fasta_records(fasta)):
                out.writelines([b">", header.encode(), b"\n", letters, b"\n"])
        with pysam.AlignmentFile(str(path), check_sq=False, reference_filename=str(copy)) as file:
            yield file
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a whole BAM file, or a CRAM file of this reference: {error}") from error


def match_scaffolds(path: Path, header: pysam.AlignmentHeader, target: Target) -> list[int]:
    """The target's scaffold for each of the file's, or -1. Reads on scaffolds that we lack are ignored."""
    names, lengths = target.scaffolds, (target.axis.ends - target.axis.starts).tolist()
    index, copies = {name: number for number, name in enumerate(names)}, Tally(names)
    for name, length in zip(header.references, header.lengths, strict=True):
        if copies[name] > 1:
            raise InputError(f"{path} names the scaffold {name}, which several genomes of the reference have")
        if name in index and length != lengths[index[name]]:
            raise InputError(
                f"{path} was mapped to another reference: its {name} has {length} bases, not {lengths[index[name]]}"
            )
    if len(absent := set(names).difference(header.references)) == len(index):
        raise InputError(f"{path} was mapped to another reference: it has none of our scaffolds, such as {names[0]}")
    if absent:
        event(logging.WARNING, step="alignment", status="warning", file=path, scaffolds_not_in_file=len(absent))
    return [index.get(name, -1) for name in header.references]


def alignment_batches(
    path: Path, segments: Iterable[Segment], scaffolds: list[int], axis: Axis, survey: ReadSurvey
) -> Iterator[Alignments]:
    groups = _with_overlapping_mates(_on_target(path, segments, scaffolds, survey))
    while batch := list(islice(groups, BATCH_RECORDS)):
        alignments = _as_arrays(batch, scaffolds, axis)
        if (alignments.cigars & 15).max(initial=0) > sam.DIFFERENT:
            raise InputError(f"{path} has a CIGAR operation that the SAM format does not define")
        if (overhanging := _first_overhang(alignments, axis)) >= 0:
            name = [segment for group in batch for segment in group][overhanging].query_name
            raise InputError(f"{path}: the alignment of {name} runs past the end of its scaffold")
        measure_identity(alignments, axis)
        offsets = alignments.records["offset"]
        starts = offsets[offsets >= 0]
        survey.see_qualities(alignments.qualities, starts, np.diff(starts, append=len(alignments.bases) - 2 * WIDTH))
        yield alignments


def _on_target(path: Path, segments: Iterable[Segment], scaffolds: list[int], survey: ReadSurvey) -> Iterator[Segment]:
    for segment in segments:
        flags = segment.flag
        survey.reads_in += not flags & _NOT_PRIMARY
        if segment.query_length > MAX_READ_LENGTH:
            raise UnsupportedReadsError(f"{path} {LONG_READS}")
        if not flags & sam.UNMAPPED and segment.reference_id >= 0 and scaffolds[segment.reference_id] >= 0:
            yield segment


def _with_overlapping_mates(segments: Iterable[Segment]) -> Iterator[tuple[Segment, ...]]:
    """Each record alone, or with the proper mate that may overlap it. Only those wait, so few are held."""
    waiting: dict[str | None, Segment] = {}
    for segment in segments:
        if (
            segment.flag & (sam.PROPER_PAIR | _NO_OVERLAP) != sam.PROPER_PAIR
            or abs(segment.next_reference_start - segment.reference_start) > 2 * MAX_READ_LENGTH
            or not segment.query_length
        ):
            yield (segment,)
        elif (mate := waiting.pop(segment.query_name, None)) is not None:
            yield mate, segment
        else:
            waiting[segment.query_name] = segment
    yield from zip(waiting.values())


def _as_arrays(groups: list[tuple[Segment, ...]], scaffolds: list[int], axis: Axis) -> Alignments:
    segments = [segment for group in groups for segment in group]
    rows = [(s.reference_id, s.reference_start, s.flag, s.mapping_quality, s.next_reference_id) for s in segments]
    contig, start, flags, mapq, mate_contig = np.array(rows, np.int64).T
    sequences = [segment.query_sequence or "" for segment in segments]
    scores = [s.query_qualities_str or _MISSING_QUALITY * s.query_length for s in segments]
    cigars = [segment.cigartuples or () for segment in segments]
    lengths, steps = np.array([len(s) for s in sequences]), np.array([len(cigar) for cigar in cigars])

    records = np.zeros(len(segments), RECORD)
    records["scaffold"] = np.take(scaffolds, contig)
    records["start"] = axis.starts[records["scaffold"]] + start
    records["offset"] = np.where(lengths > 0, np.cumsum(lengths) - lengths, -1)
    records["flags"], records["mapq"] = flags, mapq
    records["mate_on_scaffold"] = (mate_contig == contig) & (flags & (sam.PAIRED | sam.MATE_UNMAPPED) == sam.PAIRED)
    records["cigar_end"] = np.cumsum(steps)
    records["cigar_begin"] = records["cigar_end"] - steps
    sizes = np.array([len(group) for group in groups])
    first = (np.cumsum(sizes) - 2)[sizes == 2]
    records["mate"] = -1
    records["mate"][first], records["mate"][first + 1] = first + 1, first
    names = [(group[0].query_name or "").encode() for group in groups if len(group) == 2]
    ends = np.cumsum([0, *map(len, names)])
    records["name_hash"][first] = _hash_names(np.frombuffer(b"".join(names), np.uint8), ends)

    bases, qualities = (
        np.frombuffer(bytearray("".join(t), "latin-1") + bytes(2 * WIDTH), np.uint8) for t in (sequences, scores)
    )
    fastq_kernels.encode(bases, qualities, int(lengths.sum()))
    packed = np.array([length << 4 | operation for cigar in cigars for operation, length in cigar], np.uint32)
    return Alignments(records, packed, bases, qualities)


@kernel
def _hash_names(text: Bytes, bounds: Integers) -> NDArray[np.uint32]:
    hashes = np.empty(len(bounds) - 1, np.uint32)
    for index in range(len(hashes)):
        hashes[index] = hash_name(text, bounds[index], bounds[index + 1])
    return hashes


@kernel
def _first_overhang(alignments: Alignments, axis: Axis) -> int:
    """The first record that does not lie within its scaffold, or -1. Kernels check no bounds."""
    for number, record in enumerate(alignments.records):
        end = record["start"]
        for index in range(record["cigar_begin"], record["cigar_end"]):
            end += cells_spanned(signed(alignments.cigars[index]))
        if record["start"] < axis.starts[record["scaffold"]] or end > axis.ends[record["scaffold"]]:
            return number
    return -1
