"""What a user can choose about an alignment."""

from dataclasses import dataclass

from metatrawl.settings.declaration import FRACTION, SettingsGroup, setting


@dataclass(frozen=True)
class AlignmentSettings(SettingsGroup):
    min_known: float = setting(0.5, "Alignment: least share of the genome that a sample must show.", range=FRACTION)
    core_share: float = setting(0.8, "Alignment: least share of the samples that must show a position.", range=FRACTION)
    keep_recombined: bool = setting(False, "Alignment: do not mask recombined blocks.")
