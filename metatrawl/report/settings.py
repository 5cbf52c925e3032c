"""What a report shows, beyond what decides a verdict."""

from dataclasses import dataclass, field
from typing import Literal

from metatrawl.matrix.settings import require_range
from metatrawl.strains.settings import CLUSTER_THRESHOLDS, StrainSettings

Linkage = Literal["single", "complete", "average", "weighted"]

_CLONAL, _STRAIN = CLUSTER_THRESHOLDS.values()
_WITHOUT_EFFECT = ("min_comp_len", "impute_ani", "max_null_fraction", "max_null_samples")


@dataclass(frozen=True)
class ViewSettings:
    """The [genome_view] table, under upstream's names. The last four are accepted for upstream's sake."""

    linkage_method: Linkage = "average"
    neighbor_k: int = 20
    clonal_cluster_threshold: float = _CLONAL
    strain_cluster_threshold: float = _STRAIN
    min_comp_len: int | None = None
    impute_ani: float | None = None
    max_null_fraction: float | None = None
    max_null_samples: int | None = None

    def __post_init__(self) -> None:
        require_range("neighbor_k", self.neighbor_k, 1)
        for level in self.levels:
            require_range("a cluster threshold", level, 0, 100)

    @property
    def levels(self) -> tuple[float, float]:
        return self.clonal_cluster_threshold, self.strain_cluster_threshold

    @property
    def without_effect(self) -> list[str]:
        return [name for name in _WITHOUT_EFFECT if getattr(self, name) is not None]


@dataclass(frozen=True)
class ReportSettings:
    strains: StrainSettings = field(default_factory=StrainSettings)
    view: ViewSettings = field(default_factory=ViewSettings)
    by: tuple[str, ...] = ()
    """Metadata columns whose groups are tested, besides the subject and the group."""
