"""What a user can choose about alleles."""

from dataclasses import dataclass

from metatrawl.settings.counting import MIN_COV
from metatrawl.settings.declaration import COUNT, FRACTION, SettingsGroup, setting


@dataclass(frozen=True)
class AlleleSettings(SettingsGroup):
    """None stands for the default."""

    min_cov: int | None = setting(None, "Least depth of a position.", default_text=str(MIN_COV), range=COUNT)
    min_freq: float | None = setting(
        None, "Least share of a position's depth that makes an allele.", default_text="the sample's", range=FRACTION
    )
