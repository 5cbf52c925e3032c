"""What a user can say about a matrix, and the part of it that decides the matrix's content."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from metatrawl.errors import require_range

Layout = Literal["native", "zipstrain"]
StorageMode = Literal["bitmask", "counts"]
CountDtype = Literal["auto", "uint16", "uint32"]

DEFAULT_MEMORY_GB = 16.0
FILTERS = ("min_coverage", "min_breadth", "min_ber", "min_sylph_abundance")
ANNOTATION_PATHS = ("bed_file", "stb_file", "gene_range_table", "bed_dir", "stb_dir", "gene_range_dir")


@dataclass(frozen=True)
class BuildSettings:
    """The [matrix_build] table and the flags. None means not given: the remembered value, or the default, holds."""

    min_coverage: float | None = None
    min_breadth: float | None = None
    min_ber: float | None = None
    min_sylph_abundance: float | None = None
    min_cov: int | None = None
    storage_mode: StorageMode | None = None
    layout: Layout | None = None
    sparse: bool | None = None
    count_dtype: CountDtype | None = None
    allow_incompatible_profiles: bool | None = None
    bed_file: Path | None = None
    stb_file: Path | None = None
    gene_range_table: Path | None = None
    bed_dir: Path | None = None
    stb_dir: Path | None = None
    gene_range_dir: Path | None = None
    forget: bool | None = None
    memory_limit_gb: float | None = None
    # Upstream's tuning. Rows stream one by one from the store, so these have nothing to act on.
    export_batch_mb: float | None = None
    duckdb_export_threads: int | None = None

    def __post_init__(self) -> None:
        require_range("min_coverage", self.min_coverage, 0)
        require_range("min_breadth", self.min_breadth, 0, 1)
        require_range("min_ber", self.min_ber, 0)
        require_range("min_sylph_abundance", self.min_sylph_abundance, 0, 100)
        require_range("min_cov", self.min_cov, 1)
        require_range("memory_limit_gb", self.memory_limit_gb, 0.5)


@dataclass(frozen=True)
class Remembered:
    """Settings that hold until they are given again."""

    def updated(self, given: Mapping[str, Any]) -> Self:
        start = type(self)() if given.get("forget") else self
        return replace(start, **{f.name: given[f.name] for f in fields(self) if given.get(f.name) is not None})

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Recipe(Remembered):
    """All that decides a matrix's content. A filter at 0 is off. Paths are as `Project.portable` gives them."""

    min_coverage: float = 0.0
    min_breadth: float = 0.0
    min_ber: float = 0.0
    min_sylph_abundance: float = 0.0
    min_cov: int | None = None
    storage_mode: StorageMode = "bitmask"
    layout: Layout = "native"
    sparse: bool = False
    count_dtype: CountDtype = "auto"
    allow_incompatible_profiles: bool = False
    bed_file: str | None = None
    stb_file: str | None = None
    gene_range_table: str | None = None
    bed_dir: str | None = None
    stb_dir: str | None = None
    gene_range_dir: str | None = None
