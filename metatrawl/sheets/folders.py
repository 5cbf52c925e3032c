"""A folder of FASTQ files as samples: mates are paired and lanes joined, and what is ambiguous is refused."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from pathlib import Path

from metatrawl.archives.runs import RUN
from metatrawl.errors import InputError
from metatrawl.io.limits import check_name
from metatrawl.log import left_out
from metatrawl.reads.sources import ReadFiles
from metatrawl.sheets.fastq_names import FASTQ_ENDING, FastqName, read_name
from metatrawl.sheets.first_reads import FirstReads

_CHECKSUM = re.compile(r"md5|sha\d+|checksum", re.IGNORECASE)
_OTHER_READS = re.compile(r"\.(bam|cram|sam|sra|ora|zip|tar|tgz|tar\.gz)$", re.IGNORECASE)
_MAYBE_A_LANE = re.compile(r"(?P<sample>.+)_L0?(?P<lane>[1-8])")
_NUMBERED = re.compile(r"(?P<sample>.+)[._-]3")
_MOST_PROBLEMS = 10


@dataclass
class PassedOver:
    passed_over: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    """The files of a folder that are not used, by the reason."""

    def log_passed_over(self) -> None:
        for reason, files in self.passed_over.items():
            left_out(reason, files=len(files), first=files[0])


@dataclass
class FolderOfReads(PassedOver):
    samples: dict[str, ReadFiles] = field(default_factory=dict)


class _AmbiguousError(Exception):
    """Why the files of one sample cannot be told."""


def read_folder(
    folder: Path, is_settled: Callable[[str, Path], bool] = lambda sample, file: False, may_be_empty: bool = False
) -> FolderOfReads:
    """Return the samples of a folder and of its subfolders.

    A sample all of whose files are settled, as by being registered, is neither checked nor returned.
    """
    found = FolderOfReads()
    names = list(_fastq_names(folder, found.passed_over))
    if not (names or may_be_empty):
        others = "".join(f" Passed over as {why}: {files[0]}." for why, files in found.passed_over.items())
        raise InputError(f"{folder} holds no FASTQ files of samples, such as NAME_R1.fastq.gz.{others}")
    pairing, problems = _Pairing(folder, names), list[str]()
    for sample, files in pairing.by_sample(problems, is_settled).items():
        try:
            name, reads = pairing.sample(sample, files)
        except _AmbiguousError as problem:
            problems.append(str(problem))
            continue
        check_name(name, "sample", files[0].path)
        if found.samples.setdefault(name, reads) != reads:
            problems.append(f"{pairing.shown(*files)} and {found.samples[name].paths[0]} both name the sample {name}")
    problems += pairing.copies_under_other_names(found.samples)
    if problems:
        more = [f"and {len(problems) - _MOST_PROBLEMS} more"] if len(problems) > _MOST_PROBLEMS else []
        lines = "".join(f"\n  {problem}" for problem in (*problems[:_MOST_PROBLEMS], *more))
        raise InputError(
            f"The names in {folder} do not say which files make a sample:{lines}\n"
            "Rename or move these files, or list the samples in a sheet of sample_id, read_1 and read_2."
        )
    return found


def _fastq_names(folder: Path, passed_over: dict[str, list[Path]]) -> Iterator[FastqName]:
    for path in files_under(folder):
        if path.name.startswith("."):
            passed_over["hidden files"].append(path)
        elif FASTQ_ENDING.search(path.name):
            if reason := (name := read_name(path)).why_passed_over:
                passed_over[reason].append(path)
            else:
                yield name
        elif _OTHER_READS.search(path.name):
            passed_over["alignments and archives, which are not read from a folder"].append(path)
        else:
            passed_over["checksums" if _CHECKSUM.search(path.name) else "not FASTQ files"].append(path)


def files_under(folder: Path) -> Iterator[Path]:
    """Links to folders are followed, each folder once. Hidden folders are not, nor a sync's own scratch."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    seen = set()
    for parent, children, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen or ".metatrawl-scratch" in files:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(name for name in children if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files))


class _Pairing:
    """The rules, for the FASTQ files of one folder."""

    def __init__(self, folder: Path, names: list[FastqName]) -> None:
        self._folder, self._names = folder, names
        self._first_reads = lru_cache(256)(FirstReads.of)
        self._has_pairs = any(name.mate == "2" and not name.orphans for name in names)
        self._thirds = {third["sample"]: name for name in names if (third := _NUMBERED.fullmatch(name.sample))}

    def shown(self, *files: FastqName) -> str:
        return " and ".join(str(file.path.relative_to(self._folder)) for file in files)

    def by_sample(self, problems: list[str], is_settled: Callable[[str, Path], bool]) -> dict[str, list[FastqName]]:
        """The files of each sample that has an unsettled one."""
        alike = defaultdict(list)
        for name in self._names:
            lane = _MAYBE_A_LANE.fullmatch(name.sample)
            alike[lane["sample"] if lane else name.sample].append(name)
        samples = defaultdict(list)
        for files in alike.values():
            if not all(is_settled(file.sample, file.path) for file in files):
                for file in self._with_short_lanes(files, problems):
                    samples[file.sample].append(file)
        return {
            sample: files
            for sample, files in sorted(samples.items())
            if not all(is_settled(sample, file.path) for file in files)
        }

    def _with_short_lanes(self, files: list[FastqName], problems: list[str]) -> list[FastqName]:
        """`_L1` may be a lane, or a larval stage. It is a lane if the reads of each such file are of that lane."""
        named = {file: lane for file in files if (lane := _MAYBE_A_LANE.fullmatch(file.sample))}
        origins = {file: self._first_reads(file.path).flowcell_and_lane for file in named if file.path.exists()}
        if len({file.sample for file in named}) > 1 and not any(origins.values()):
            one = next(iter(named))
            other = next(file for file in named if file.sample != one.sample)
            problems.append(f"{self.shown(one, other)} may be two lanes, usually written L001, or two samples")
        as_lanes = {}
        for file, lane in named.items():
            if not (origin := origins.get(file)) or origin[1] != lane["lane"]:
                return files
            as_lanes[file] = replace(file, sample=lane["sample"].removesuffix(f"_{origin[0]}"), lane=":".join(origin))
        return [as_lanes.get(file, file) for file in files]

    def sample(self, name: str, files: list[FastqName]) -> tuple[str, ReadFiles]:
        self._require_one_copy(name, files)
        lanes = defaultdict[tuple[str, str], dict[str, FastqName]](dict)
        for file in files:
            if not (self._first_reads(file.path).headers or file.orphans or (not file.mate and len(files) == 3)):
                raise InputError(f"{file.path} is empty; its download or copy may have failed")
            if not file.orphans:
                lanes[file.lane, file.chunk][file.mate] = file
        if not lanes and (len(files) > 1 or files[0].mate):
            raise _AmbiguousError(f"{self.shown(files[0])} has leftover reads, and their pairs are missing")
        pairs, singles = [], [file.path for file in files if file.orphans]
        for mates in lanes.values():
            if third := next((file for mate, file in mates.items() if mate > "2"), None):
                raise _AmbiguousError(f"{self.shown(third)} is beyond a pair, so one of its files may hold barcodes")
            if "2" in mates:
                pairs.append(self._pair(name, mates))
            elif "1" in mates and (self._has_pairs or len(mates) > 1):
                raise _AmbiguousError(f"{self.shown(mates['1'])} has no file of its mates")
            elif "1" in mates:
                singles.append(mates["1"].path)
            if "" in mates:
                singles.append(self._plain_file(mates))
        if len(files) == 1 and files[0].bare and not RUN.fullmatch(name):
            name = files[0].stem  # with no _2, the _1 is as likely a part of the name
        return name, ReadFiles(tuple(pairs), tuple(singles))

    def _require_one_copy(self, name: str, files: Sequence[FastqName]) -> None:
        for one, other in combinations(files, 2):
            both, same_part = self.shown(one, other), (one.lane, one.chunk) == (other.lane, other.chunk)
            are_mates = same_part and {one.mate, other.mate} == {"1", "2"}
            in_two_lanes = one.lane and other.lane and one.lane != other.lane
            if one.treatment != other.treatment and not (one.orphans or other.orphans):
                raise _AmbiguousError(f"{both} may be two copies of {name}, such as raw and trimmed")
            if one.path.parent != other.path.parent and not (are_mates or in_two_lanes or one.orphans != other.orphans):
                raise _AmbiguousError(f"{both} may be one sample or two: the name {name} is in two folders")
            if one.library != other.library:
                raise _AmbiguousError(f"{both} may be one sample or two: {name} has two sample numbers")
            if bool(one.lane) != bool(other.lane) and not (one.orphans or other.orphans):
                raise _AmbiguousError(f"{both} may be two copies of {name}, by lane and with its lanes joined")
            if same_part and (one.mate, one.orphans) == (other.mate, other.orphans):
                raise _AmbiguousError(f"{both} may be two copies of the same reads of {name}")

    def _pair(self, name: str, mates: dict[str, FastqName]) -> tuple[Path, Path]:
        if "1" not in mates:
            raise _AmbiguousError(f"{self.shown(mates['2'])} has no file of its first mates")
        first, second = mates["1"], mates["2"]
        if first.bare and (third := self._thirds.get(name)) and not third.mate:
            raise _AmbiguousError(f"{self.shown(first, second, third)} may be three samples, or mates and barcodes")
        reads, their_mates = self._first_reads(first.path), self._first_reads(second.path)
        if reads.sequences == their_mates.sequences:
            raise _AmbiguousError(f"{self.shown(first, second)} are named as mates, but begin with the same reads")
        if second.bare and their_mates.are_first_mates:
            raise _AmbiguousError(f"{self.shown(first, second)} both hold first reads, as two single-end samples do")
        if not reads.shares_names_with(their_mates):
            raise _AmbiguousError(
                f"{self.shown(first, second)} are named as mates, but their reads' names differ, as of two samples"
            )
        return first.path, second.path

    def _plain_file(self, mates: dict[str, FastqName]) -> Path:
        """Beside mates, only an archive's file with no number is known to hold other reads than theirs."""
        plain = mates[""]
        if "1" in mates:
            reads = self._first_reads(plain.path)
            is_of_a_run = reads.are_of_a_run or RUN.fullmatch(plain.sample)
            if not is_of_a_run or reads.shares_reads_with(self._first_reads(mates["1"].path)):
                raise _AmbiguousError(
                    f"{self.shown(plain)} may be a copy of {self.shown(mates['1'])} and its mates, or their orphans"
                )
        return plain.path

    def copies_under_other_names(self, samples: dict[str, ReadFiles]) -> Iterator[str]:
        """Find A beside A_nohuman: one name lies within the other, and the reads are the same."""
        first_files = {name.sample: name for name in reversed(self._names) if not name.orphans}
        for sample, file in first_files.items():
            marks = [mark.start() for mark in re.finditer("[._-]", sample)]
            for within in (part for at in marks for part in (sample[:at], sample[at + 1 :])):
                other = first_files.get(within)
                is_asked = other and (sample in samples or within in samples)
                if other and is_asked and self._first_reads(file.path).shares_reads_with(self._first_reads(other.path)):
                    yield f"{self.shown(other, file)} begin with the same reads, as raw and trimmed copies do"
