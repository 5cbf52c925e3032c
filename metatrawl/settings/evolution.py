"""What counts as a change between samples."""

from dataclasses import dataclass

from metatrawl.settings.declaration import FRACTION, Range, SettingsGroup, setting


@dataclass(frozen=True)
class ChangeLimits(SettingsGroup):
    fdr: float = setting(
        0.01, "The share of the findings that may be false, in each pair or series.", range=Range(0, 1, exclusive=True)
    )
    min_change: float = setting(0.1, "The least change in an allele's frequency that is reported.", range=FRACTION)
