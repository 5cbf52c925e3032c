"""What a user can choose about the table of linkage."""

from dataclasses import dataclass

from metatrawl.settings.counting import MIN_COV
from metatrawl.settings.declaration import Range, SettingsGroup, setting


@dataclass(frozen=True)
class LinkageSettings(SettingsGroup):
    min_fragments: int = setting(20, "Least number of fragments that show both sites.", range=Range(MIN_COV))
