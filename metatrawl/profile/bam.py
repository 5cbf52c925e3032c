"""SAM, BAM and CRAM records, in any order, as batches for the counter."""

import collections
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.genomes.parsing import fasta_records
from metatrawl.kernels.simd import WIDTH
from metatrawl.log import event
from metatrawl.process.parallel import consume
from metatrawl.profile import alignments as sam
from metatrawl.profile.alignment_kernels import measure_identity
from metatrawl.profile.alignments import RECORD, Alignments, TakeAlignments
from metatrawl.profile.bam_kernels import OTHER_LENGTH, OVERHANGS, first_fault, spell_out_matches
from metatrawl.profile.bam_mates import LateMates, MatedRecords, overlapping_mates
from metatrawl.profile.bam_origins import clipped_at_origins
from metatrawl.profile.target import Axis, MappingTarget
from metatrawl.reads.bam import BamRecords, BamStream
from metatrawl.reads.bam_bytes import BrokenAlignmentsError, converted, format_of, inflated
from metatrawl.reads.bam_kernels import AS_REFERENCE, unpack
from metatrawl.reads.batch import LONG_READS, MAX_READ_LENGTH, Integers
from metatrawl.reads.endings import fault_at_end
from metatrawl.reads.survey import ReadSurvey

BATCH_BYTES = 1 << 21
LAYOUT_RECORDS = 8192
"""A file is taken for single-end if none of so many first records is paired."""

_NOT_PRIMARY = sam.SECONDARY | sam.SUPPLEMENTARY
_FAULTS = {
    OVERHANGS: "runs past the end of its scaffold",
    OTHER_LENGTH: "has a CIGAR of another length than its read",
}


@contextmanager
def open_alignments(path: Path, fastas: Sequence[Path], scratch: Path, threads: int) -> Iterator[BamStream]:
    """Open a user's SAM, BAM or CRAM file. Faults that show only while the block reads it also name the file."""
    try:
        if fault := fault_at_end(path):
            raise BrokenAlignmentsError(fault)
        if (kind := format_of(path)) == "cram":
            chunks = converted(path, threads, "cram", _plain_copy(fastas, scratch) if fastas else None)
        elif kind == "bam":
            chunks = inflated(path, threads)
        else:
            chunks = converted(path, threads)
        with closing(chunks):
            if not (stream := BamStream(chunks)).contigs:
                raise BrokenAlignmentsError("its header names no scaffolds, so it holds no alignments")
            yield stream
    except (OSError, BrokenAlignmentsError) as error:
        whole = "a whole BAM or SAM file, or a CRAM file of this reference"
        raise InputError(f"{path} is not {whole}: {error}") from error


def _plain_copy(fastas: Sequence[Path], scratch: Path) -> Path:
    """Copy a CRAM file's reference to scratch.

    htslib would write its index beside the user's FASTA, and cannot read one that is plainly gzipped.
    """
    with (copy := scratch / "cram_reference.fna").open("wb") as out:
        for header, letters in (record for fasta in fastas for record in fasta_records(fasta)):
            out.writelines([b">", header.encode(), b"\n", letters, b"\n"])
    return copy


def match_scaffolds(path: Path, contigs: Sequence[tuple[str, int]], target: MappingTarget) -> list[int]:
    """The target's scaffold for each of the file's, or -1. Reads on scaffolds that we lack are ignored.

    Only a name's first word counts, as in our FASTA files: BBMap keeps the whole header.
    """
    contigs = [((name.split() or [""])[0], length) for name, length in contigs]
    names, lengths = target.scaffolds, (target.axis.ends - target.axis.starts).tolist()
    index, copies = {name: number for number, name in enumerate(names)}, collections.Counter(names)
    for name, length in contigs:
        if copies[name] > 1:
            raise InputError(f"{path} names the scaffold {name}, which several genomes of the reference have")
        if name in index and length != lengths[index[name]]:
            raise InputError(
                f"{path} was mapped to another reference: its {name} has {length} bases, not {lengths[index[name]]}"
            )
    if len(absent := set(names).difference(name for name, _ in contigs)) == len(index):
        raise InputError(f"{path} was mapped to another reference: it has none of our scaffolds, such as {names[0]}")
    if absent:
        event(logging.WARNING, step="alignment", status="warning", file=path, scaffolds_not_in_file=len(absent))
    return [index.get(name, -1) for name, _ in contigs]


class AlignmentReader:
    """Reads a stream of alignments into a counter. `scaffolds` gives the target's index for each of the stream's."""

    def __init__(
        self, path: Path, stream: BamStream, scaffolds: Sequence[int], survey: ReadSurvey, scratch: Path
    ) -> None:
        self._path, self._stream, self._survey, self._scratch = path, stream, survey, scratch
        self._is_circular = np.array([name in stream.circular for name, _ in stream.contigs])
        self._scaffolds = np.array([*scaffolds, -1])  # the last is for records on none
        self._first = stream.read(b"", BATCH_BYTES)
        while len(self._first) < LAYOUT_RECORDS and not (stream.ended or self._has_long_reads(self._first)):
            self._first = stream.read(self._first.as_bytes(), BATCH_BYTES)
        self.paired = bool(np.any(self._first.heads["flags"][:LAYOUT_RECORDS] & sam.PAIRED))

    def count(self, take: TakeAlignments, axis: Axis, threads: int) -> None:
        consume(self._batches(), lambda batch: take(self._as_arrays(batch, axis)), threads)

    def skim(self) -> None:
        """Read to the end for the survey alone."""
        for _ in self._batches():
            pass

    def _batches(self) -> Iterator[MatedRecords]:
        """Cut the stream into batches that keep overlapping mates together.

        A record whose mate is still to come is held back, and goes at the front of the next batch. When too many
        wait, they go to scratch, and are paired at the end.
        """
        records, waited, late = self._first, 0, None
        while True:
            if self._has_long_reads(records):
                raise UnsupportedReadsError(f"{self._path} {LONG_READS}")
            flags = records.heads["flags"]
            self._survey.reads_in += int(np.count_nonzero(flags[waited:] & _NOT_PRIMARY == 0))
            records = records[(flags & sam.UNMAPPED == 0) & (self._scaffolds[records.heads["contig"]] >= 0)]
            mated, waits = overlapping_mates(records)
            if self._stream.ended and not late:
                yield mated
                return
            yield mated.without(waits)
            waiting = records[waits]
            if self._stream.ended or waiting.heads["size"].sum() > BATCH_BYTES:
                late = late or LateMates(self._scratch)
                late.add(waiting)
                if self._stream.ended:
                    yield from late.batches()
                    return
                waiting = waiting[:0]
            records, waited = self._stream.read(waiting.as_bytes(), BATCH_BYTES), len(waiting)

    @staticmethod
    def _has_long_reads(records: BamRecords) -> bool:
        return bool(records.heads["length"].max(initial=0) > MAX_READ_LENGTH)

    def _as_arrays(self, batch: MatedRecords, axis: Axis) -> Alignments:
        alignments = _unpacked(batch, self._scaffolds, axis)
        lengths = batch.records.heads["length"].astype(np.int64)
        if (alignments.cigars & 15).max(initial=0) > sam.DIFFERENT:
            raise InputError(f"{self._path} has a CIGAR operation that the SAM format does not define")
        if self._stream.circular:
            alignments = clipped_at_origins(alignments, self._is_circular[batch.records.heads["contig"]], axis)
        index, fault = first_fault(alignments, lengths, axis)
        if fault:
            raise InputError(f"{self._path}: the alignment of {batch.records.name(index)} {_FAULTS[fault]}")
        if alignments.bases[: lengths.sum()].max(initial=0) == AS_REFERENCE:
            spell_out_matches(alignments, axis)
        measure_identity(alignments, axis)
        self._survey.see_qualities(
            alignments.qualities, alignments.records["offset"][lengths > 0], lengths[lengths > 0]
        )
        return alignments


def _unpacked(batch: MatedRecords, scaffolds: Integers, axis: Axis) -> Alignments:
    heads = batch.records.heads
    flags, lengths = heads["flags"], heads["length"]
    records = np.zeros(len(heads), RECORD)
    records["scaffold"] = scaffolds[heads["contig"]]
    records["start"] = axis.starts[records["scaffold"]] + heads["position"]
    records["offset"] = np.where(lengths > 0, np.cumsum(lengths) - lengths, -1)
    records["flags"], records["mapq"], records["mate"] = flags, heads["mapq"], batch.mates
    mate_mapped = flags & (sam.PAIRED | sam.MATE_UNMAPPED) == sam.PAIRED
    records["mate_on_scaffold"] = (heads["mate_contig"] == heads["contig"]) & mate_mapped
    records["cigar_end"] = np.cumsum(heads["steps"])
    records["cigar_begin"] = records["cigar_end"] - heads["steps"]
    name_hashes, cigars = np.empty(len(heads), np.uint32), np.empty(heads["steps"].sum(), np.uint32)
    bases, qualities = np.empty((2, lengths.sum() + 2 * WIDTH), np.uint8)
    unpack(batch.records.text, batch.records.starts, heads, batch.name_lengths, (name_hashes, cigars, bases, qualities))
    records["name_hash"] = name_hashes
    return Alignments(records, cigars, bases, qualities)
