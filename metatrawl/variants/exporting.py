"""What the files for other tools share: what to write, names that those tools accept, and FASTA."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN, Reference, decode_bases
from metatrawl.io.files import file_name
from metatrawl.project.profiles import GenomeProfile
from metatrawl.variants.alleles import AlleleRules, Bases, Integers, rules_of
from metatrawl.variants.cohorts import GenomeCohort
from metatrawl.variants.export_settings import AlignmentSettings
from metatrawl.variants.settings import AlleleSettings

FLAG = "--output-dir"
_LINE = 80
# The VCF specification's rule for a contig's name. A line that begins with # would be a comment.
_NOT_IN_A_CONTIG = re.compile(r"^[#*=]|[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]")
_NOT_IN_A_LABEL = re.compile(r"[^0-9A-Za-z._-]")
_CLEAR_SHARE, _CLEAR_DEVIATIONS = 0.8, 3


@dataclass(frozen=True)
class Export:
    """Where the files go, and how their bases are called."""

    folder: Path
    alleles: AlleleSettings
    alignment: AlignmentSettings
    threads: int = 1

    def rules(self, profile: GenomeProfile) -> AlleleRules:
        return rules_of(profile, self.alleles.min_cov, self.alleles.min_freq)

    def path(self, cohort: GenomeCohort, ending: str) -> Path:
        return self.folder / f"{file_name(cohort.genome)}.{ending}"


def clear_bases(counts: Integers, rules: AlleleRules) -> Bases:
    """For rows of counts of A, C, G and T, the commonest base. It is UNKNOWN unless it is an allele that clearly leads.

    It leads if it has four fifths of the reads, or more reads than the next base by three standard deviations.
    """
    a, c, g, t = counts.T
    depth, left, right = a + c + g + t, np.maximum(a, c), np.maximum(g, t)
    top = np.maximum(left, right)
    second = np.maximum(np.minimum(left, right), np.maximum(np.minimum(a, c), np.minimum(g, t)))
    leads = (top >= _CLEAR_SHARE * depth) | ((top - second) ** 2 > _CLEAR_DEVIATIONS**2 * (top + second))
    bases = np.where(right > left, (t > g) + np.uint8(2), c > a)
    return np.where(leads & rules.is_allele(top, depth, rules.least_reads(depth)), bases, np.uint8(UNKNOWN))


def contig_names(reference: Reference) -> list[str]:
    """The scaffolds' names as VCF allows them."""
    return _valid_names(reference.scaffolds, _NOT_IN_A_CONTIG)


def tree_labels(samples: Sequence[str]) -> list[str]:
    """The samples' names as programs for trees keep them."""
    return _valid_names(samples, _NOT_IN_A_LABEL)


def _valid_names(names: Sequence[str], invalid: re.Pattern[str]) -> list[str]:
    """A valid name stays. In another, each bad character becomes _, and a number is added if that name is taken."""
    taken, valid = set(names), []
    for name in names:
        if (plain := invalid.sub("_", name)) != name:
            choices = (f"{plain}_{number}" if number > 1 else plain for number in count(1))
            taken.add(plain := next(choice for choice in choices if choice not in taken))
        valid.append(plain)
    return valid


def scaffold_records(reference: Reference, bases: Bases) -> Iterator[tuple[str, Bases]]:
    """The bases of all cells, scaffold by scaffold."""
    for name, start, length in zip(contig_names(reference), reference.starts, reference.lengths, strict=True):
        yield name, bases[start : start + length]


def write_fasta(path: Path, records: Iterable[tuple[str, Bases]]) -> None:
    with path.open("wb") as file:
        for name, bases in records:
            letters = np.frombuffer(decode_bases(bases), np.uint8)
            file.writelines([f">{name}\n".encode(), _in_lines(letters).tobytes()])


def _in_lines(letters: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.insert(letters, np.append(np.arange(_LINE, len(letters), _LINE), len(letters)), ord("\n"))
