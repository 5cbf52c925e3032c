"""inStrain's settings, under its names and with its defaults."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from metatrawl.settings.declaration import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, Range, SettingsGroup, setting

_CHANCE = Range(0, 1, exclusive=True)
_WORST_ERROR_RATE = 0.75
"""That of a base picked at random."""


@dataclass(frozen=True)
class InStrainFilters(SettingsGroup):
    """Which pairs and bases are counted."""

    min_read_ani: float = setting(0.95, "A pair's identity to the reference must be above this.", range=FRACTION)
    min_mapq: int = setting(-1, "The better mapping quality of a pair must be above this.", range=Range(-1, 255))
    min_insert: int = setting(50, "A pair must span more bases than this.", range=NOT_NEGATIVE)
    max_insert_relative: float = setting(3.0, "A pair must span less than this times the median.", range=POSITIVE)
    pairing_filter: Literal["paired_only", "all_reads"] = setting(
        "paired_only", "Whether reads count that have no mate on their scaffold."
    )
    min_base_quality: int = setting(30, "Least quality of a base.", range=Range(0, 93))


@dataclass(frozen=True)
class InStrainRules(SettingsGroup):
    """Which counts make an allele, and which pairs of sites get a row."""

    min_cov: int = setting(5, "Least depth at which a position is called.", range=COUNT)
    min_freq: float = setting(0.05, "Least share of a position's depth that makes an allele.", range=FRACTION)
    fdr: float = setting(1e-6, "The chance of an error passing for an allele.", range=_CHANCE)
    error_rate: float | None = setting(
        None, "The sequencing error rate.", default_text="that of the least base quality", range=_CHANCE
    )
    min_snp: int = setting(20, "Two sites are linked if more pairs than this show both.", range=NOT_NEGATIVE)

    def for_quality(self, min_base_quality: int) -> Self:
        """These rules, with the error rate of bases of this quality unless one was given."""
        return replace(self, error_rate=self.error_rate or min(10 ** (-min_base_quality / 10), _WORST_ERROR_RATE))
