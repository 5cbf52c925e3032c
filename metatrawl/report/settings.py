"""What a report shows, beyond what decides a verdict."""

from dataclasses import dataclass, field
from typing import Any, Self

from metatrawl.errors import require_range
from metatrawl.strains.settings import CLUSTER_THRESHOLDS, StrainSettings, TreeSettings

_CLONAL, _STRAIN = CLUSTER_THRESHOLDS.values()


@dataclass(frozen=True)
class ViewSettings(TreeSettings):
    """The [genome_view] table, under upstream's names."""

    neighbor_k: int = 20
    clonal_cluster_threshold: float = _CLONAL
    strain_cluster_threshold: float = _STRAIN

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("neighbor_k", self.neighbor_k, 1)
        for level in self.levels:
            require_range("a cluster threshold", level, 0, 100)

    @property
    def levels(self) -> tuple[float, float]:
        return self.clonal_cluster_threshold, self.strain_cluster_threshold


@dataclass(frozen=True)
class ReportSettings:
    strains: StrainSettings = field(default_factory=StrainSettings)
    view: ViewSettings = field(default_factory=ViewSettings)
    by: tuple[str, ...] = ()
    """Metadata columns whose groups are tested, besides the subject and the group."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `asdict`."""
        return cls(StrainSettings(**stored["strains"]), ViewSettings(**stored["view"]), tuple(stored["by"]))
