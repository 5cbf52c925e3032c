"""What the name of a FASTQ file says: its sample, its lane, and which reads of a pair it holds."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from metatrawl.archives.runs import RUN

FASTQ_ENDING = re.compile(r"\.(fastq|fq|fastqsanger)(\.(gz|gzip|bgz|bz2|xz|zst))?$", re.IGNORECASE)

_ORPHANS = ("unpaired", "unmatched", "single", "singles", "singleton", "singletons", "orphan", "orphans")
_TREATMENTS = (
    *("paired", "trimmed", "trim", "val", "clean", "cleaned", "filtered", "filt", "qc", "dedup", "raw"),
    *("fastp", "kneaddata", "nohost", "dehost", "dehosted", "hostremoved", "host_removed"),
)
_WORDS = f"(?:[._-](?:{'|'.join((*_ORPHANS, *_TREATMENTS))}))*"
_MATES = {"forward": "1", "fwd": "1", "reverse": "2", "rev": "2"}
# The sample is as short as it can be, so each ending that is known is taken off.
_NAME = re.compile(
    rf"""
    (?P<sample>.*?)
    (?:(?<!^)_S(?P<library>\d+)(?=_L\d{{3}}_|_[RI]\d_\d{{3}}))?    # Illumina's row of the sample sheet
    (?:[._-](?P<lane>L0\d\d|lane_?\d+))?
    (?P<before>{_WORDS})
    (?:[._-](?:(?P<kind>R|I|read_?)(?P<mate>[1-4])|(?P<side>{"|".join(_MATES)}))(?:_(?P<chunk>\d{{3}}))?)?
    (?P<after>{_WORDS})
    (?:[._-](?P<number>[12])(?P<trimmomatic>[PU])?(?P<last>{_WORDS}))?
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_KNEADDATA_WORK = re.compile(r"_kneaddata(_.*_contam|\.trimmed|\.repeats\.removed)", re.IGNORECASE)
_SAYS_NO_SAMPLE = ("", "read", "reads")


@dataclass(frozen=True)
class FastqName:
    """`mate` is "1", "2", a higher number, or empty. It is `bare` in `_1`, which may as well number samples."""

    path: Path
    sample: str
    mate: str = ""
    bare: bool = False
    orphans: bool = False
    is_index: bool = False
    library: str = ""
    lane: str = ""
    chunk: str = ""
    treatment: frozenset[str] = frozenset()

    @property
    def stem(self) -> str:
        return FASTQ_ENDING.sub("", self.path.name)

    @property
    def why_passed_over(self) -> str | None:
        if self.is_index:
            return "index reads"
        if self.sample.casefold() == "undetermined":
            return "reads of no sample"
        return "KneadData's host reads and working files" if _KNEADDATA_WORK.search(self.stem) else None


def read_name(path: Path) -> FastqName:
    """A name such as R1.fastq or reads_1.fastq says no sample, which is then named after the folder."""
    # The leading mark lets a name begin with what would otherwise be an ending.
    parts = _NAME.fullmatch("_" + FASTQ_ENDING.sub("", path.name))
    assert parts
    words = set(re.findall("[a-z]+", f"{parts['before']} {parts['after']} {parts['last'] or ''}".lower()))
    marked = parts["mate"] or _MATES.get((parts["side"] or "").lower(), "")
    sample, number = parts["sample"][1:], parts["number"] or ""
    follows_a_word = bool(parts["before"] or parts["after"] or parts["trimmomatic"])
    if marked and number and not follows_a_word:  # as in mouse_R1_2, where R1 is a replicate
        sample, marked = parts.string[1 : parts.start("number") - 1], ""
    if follows_a_word and sample.endswith("_1") and RUN.fullmatch(sample[:-2]):
        sample = sample[:-2]  # KneadData names both mates after the first file
    elif "val" in words and not marked:
        sample = sample.removesuffix(f"_{number}")  # Trim Galore's NAME_2_val_2
    name = FastqName(
        path,
        sample,
        mate=number or marked,
        bare=bool(number) and not (marked or parts["trimmomatic"] or words & {"paired", "val"}),
        orphans=bool(words & set(_ORPHANS)) or (parts["trimmomatic"] or "").upper() == "U",
        is_index=bool(marked) and (parts["kind"] or "").upper() == "I",
        library=parts["library"] or "",
        lane=parts["lane"] or "",
        chunk=parts["chunk"] or "",
        treatment=frozenset(words - {"paired", *_ORPHANS}),
    )
    return replace(name, sample=path.absolute().parent.name) if sample.casefold() in _SAYS_NO_SAMPLE else name
