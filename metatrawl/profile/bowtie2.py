"""bowtie2 with its default settings, as upstream runs it. Reads go in and alignments come out through pipes.

It is never given a user's path, only plain names in its working folder: its launcher hands them on to a shell.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from metatrawl.errors import ToolError
from metatrawl.genomes.reference import decode_bases
from metatrawl.io.files import locked, temporary_folder
from metatrawl.process.programs import RunProgram
from metatrawl.profile.alignments import TakeAlignments
from metatrawl.profile.bam import AlignmentReader
from metatrawl.profile.target import Axis, MappingTarget
from metatrawl.reads.bam import BamStream
from metatrawl.reads.bam_bytes import BrokenAlignmentsError, converted
from metatrawl.reads.batch import FIRST_MATE, Reads
from metatrawl.reads.survey import ReadSurvey


def build_index(target: MappingTarget, folder: Path, threads: int, run: RunProgram) -> None:
    """Build bowtie2's index in `folder`, unless another sample has done so."""
    with locked(folder.with_suffix(".lock")):
        if folder.exists():
            return
        with temporary_folder(folder.parent) as work:
            fasta, built = work / "reference.fna", work / "built"
            built.mkdir()
            target.write_fasta(fasta)
            command = ["bowtie2-build", "--threads", str(threads), fasta.name, f"{built.name}/index"]
            run(command, log=work / "build.log", cwd=work)
            built.rename(folder)


def count(
    batches: Iterable[Reads],
    take: TakeAlignments,
    axis: Axis,
    index: Path,
    scratch: Path,
    threads: int,
    run: RunProgram,
) -> None:
    """Map the reads with bowtie2 and give their alignments to `take`.

    They pass through our own reader first, since bowtie2 would pair mates that are out of step.
    """
    with temporary_folder(scratch) as work, ThreadPoolExecutor(2) as pool:
        reads, output = work / "reads.tab6", work / "alignments.sam"
        os.mkfifo(reads)
        os.mkfifo(output)
        (work / "built").symlink_to(index.absolute())
        feeding, counting = pool.submit(_feed, batches, reads), pool.submit(_count, output, take, axis)
        try:
            files = ["-x", "built/index", "--tab6", reads.name, "-S", output.name]
            run(["bowtie2", "--threads", str(threads), *files], log=work / "bowtie2.log", cwd=work)
        finally:
            _release(feeding, reads, os.O_RDONLY)
            _release(counting, output, os.O_WRONLY)
        feeding.result()
        counting.result()


def _release(thread: Future[None], pipe: Path, mode: int) -> None:
    """Wait for a thread that may still be opening its end of a pipe which bowtie2 never opened."""
    while wait([thread], timeout=0.05).not_done:
        with suppress(OSError):
            os.close(os.open(pipe, mode | os.O_NONBLOCK))


def _feed(batches: Iterable[Reads], pipe: Path) -> None:
    with pipe.open("wb") as file:
        before = 0
        for reads in batches:
            file.writelines(_tab6(reads, before))
            before += int(np.count_nonzero(reads.roles != FIRST_MATE))


def _tab6(reads: Reads, before: int) -> Iterator[bytes]:
    """The reads in bowtie2's tab6 format: name, bases and qualities. Mates share a line and a name."""
    letters, scores = decode_bases(reads.bases[: reads.size]), (reads.qualities[: reads.size] + np.uint8(33)).tobytes()
    name = before
    for start, length, role in zip(reads.starts.tolist(), reads.lengths.tolist(), reads.roles.tolist(), strict=True):
        # An empty read would end the line early.
        bases, qualities = letters[start : start + length] or b"N", scores[start : start + length] or b"!"
        yield b"%d\t%s\t%s%s" % (name, bases, qualities, b"\t" if role == FIRST_MATE else b"\n")
        name += role != FIRST_MATE


def _count(pipe: Path, take: TakeAlignments, axis: Axis) -> None:
    try:
        with closing(converted(pipe, 1)) as chunks:
            stream = BamStream(chunks)
            scaffolds = [int(name) for name, _ in stream.contigs]
            AlignmentReader(pipe, stream, scaffolds, ReadSurvey(), pipe.parent).count(take, axis, 1)
    except BrokenAlignmentsError as error:
        raise ToolError(f"bowtie2's output cannot be read: {error}") from error
