"""The files of one sample that ZipStrain and Sylph wrote, and manifests that list many."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from metatrawl.errors import InputError
from metatrawl.io.files import file_name
from metatrawl.io.tables import Row, read_table
from metatrawl.sheets.unused_columns import name_columns, unused_files

MANIFEST_COLUMNS = ("run_id", "profile_file", "genome_stats_file", "gene_stats_file", "sylph_abundance_file")
_OPTIONAL = (*MANIFEST_COLUMNS[3:], "provenance_file", "gene_info_file")


@dataclass(frozen=True)
class Bundle:
    run_id: str
    profile_file: Path
    genome_stats_file: Path
    gene_stats_file: Path | None = None
    sylph_abundance_file: Path | None = None
    provenance_file: Path | None = None
    gene_info_file: Path | None = None
    """ZipStrain 2's catalog of genes, which has the names that its gene statistics lack."""

    @classmethod
    def in_folder(cls, folder: Path, run_id: str) -> Self:
        """Name a run's files in a folder as upstream does."""
        kinds = ("profile.parquet", "genome_stats.parquet", "gene_stats.parquet", "sylph.tsv")
        profile, *tables = (folder / f"{file_name(run_id)}.{kind}" for kind in kinds)
        return cls(run_id, profile, tables[0], tables[1], tables[2], provenance_beside(profile))

    @property
    def paths(self) -> list[Path]:
        return [value for value in vars(self).values() if isinstance(value, Path)]


def provenance_beside(profile_file: Path) -> Path:
    return profile_file.with_name(profile_file.name + ".provenance.json")


def read_manifest(path: Path) -> tuple[list[Bundle], dict[str, InputError]]:
    """Return the manifest's bundles, and the cause for each run whose row is unusable."""
    aliases = {"run_id": ["sample_id", "run", "sample"]}
    columns = (*MANIFEST_COLUMNS[:3], *_OPTIONAL)
    rows = read_table(path, columns[:1], columns[1:], aliases)
    name_columns(list(unused_files(rows, columns)), f"a manifest's columns are {', '.join(columns)}")
    for column in ("profile_file", "genome_stats_file"):
        if rows and not any(row[column] for row in rows):
            raise InputError(f"{path} has no {column} column, or an empty one")
    bundles, failures = {}, {}
    for row in rows:
        try:
            bundles[_bundle(row)] = row
        except InputError as error:
            failures[row["run_id"]] = error
    repeats = Counter(bundle.run_id for bundle in bundles)
    for bundle, row in bundles.items():
        if repeats[bundle.run_id] > 1:
            failures[bundle.run_id] = row.error(f"{bundle.run_id} is listed more than once, with different files")
    return [bundle for bundle in bundles if bundle.run_id not in failures], failures


def _bundle(row: Row) -> Bundle:
    profile, genome_stats = row.file("profile_file"), row.file("genome_stats_file")
    if profile is None or genome_stats is None:
        raise row.error(f"{'genome_stats_file' if profile else 'profile_file'} is empty")
    return Bundle(row["run_id"], profile, genome_stats, *map(row.file, _OPTIONAL))
