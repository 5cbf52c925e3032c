"""What a sync has to build. Light: a matrix is opened only if the catalog does not know it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from metatrawl.changes.notice import RecordedInputs, outdated_profiles
from metatrawl.errors import DamagedFileError, InputError, MetaTrawlError
from metatrawl.io.files import file_name
from metatrawl.io.fingerprints import digest, stamp
from metatrawl.io.limits import MAX_MATRIX_SAMPLES
from metatrawl.log import event
from metatrawl.matrix.annotation import Annotation
from metatrawl.matrix.registry import MatrixInputs, Record, Registry
from metatrawl.matrix.selection import Roster, Selection
from metatrawl.matrix.settings import ANNOTATION_PATHS, BuildSettings, Recipe
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import GenomeProfile


@dataclass(frozen=True)
class BuildJob:
    """One matrix to build from the `profiles` that pass its filters. Without any, the job removes the matrix."""

    path: Path
    genome: str
    store: Path
    profiles: tuple[GenomeProfile, ...]
    recipe: Recipe
    min_cov: int
    annotation: Annotation
    overwrite: bool

    @property
    def inputs(self) -> str:
        rows = [(p.sample_id, p.stored.digest, p.stored.genes_id, p.provenance) for p in self.profiles]
        return digest(rows, self.recipe.as_dict(), self.annotation.digests)


@dataclass(frozen=True)
class Built:
    """`left_out` samples passed the filters, but lie on a reference that conflicts with the matrix's."""

    status: Literal["built", "appended", "up_to_date", "skipped"]
    samples: int = 0
    new_rows: int = 0
    left_out: int = 0
    stamp: str = ""

    why_left_out: ClassVar[str] = "their reference conflicts with that of the other samples; see matrix explain"

    def recorded(self, planned: Record) -> Record:
        return replace(planned, stamp=self.stamp, samples=self.samples, left_out=self.left_out)

    def details(self, path: str) -> dict[str, object]:
        if self.status == "skipped":
            return {"cause": "no sample passes the filters; see matrix explain"}
        return {"matrix": path, "samples": self.samples, "new_rows": self.new_rows}


def matrix_path(folder: Path, genome: str) -> Path:
    return folder / f"{file_name(genome)}.h5"


class BuildPlanner:
    """Turns flags, and what the project remembers, into each matrix's record and job."""

    def __init__(
        self,
        project: Project,
        settings: BuildSettings,
        genome: str | None = None,
        recorded: RecordedInputs | None = None,
    ) -> None:
        self.project = project
        changed = outdated_profiles(project, recorded)
        with project.read() as connection:
            self.roster = Roster(project, connection, changed, genome)
            self.registry = Registry(project, connection, "matrix")
        paths = {name: project.portable(path) for name in ANNOTATION_PATHS if (path := getattr(settings, name))}
        self._given = vars(settings) | paths

    def folder(self, folder: Path, genomes: Sequence[str]) -> list[Record]:
        """Plan a folder's matrices. Settings that are given for all genomes are remembered for genomes yet to come."""
        key = self.project.portable(folder)
        default = Recipe(**self.registry.remembered.get(f"matrix_recipe:{key}", {}))
        if not genomes:
            self.registry.note(f"matrix_recipe:{key}", default.updated(self._given).as_dict())
        kept = {r.genome for r in self.registry.records.values() if Path(r.path) == matrix_path(Path(key), r.genome)}
        # A genome that no sample has any more is planned only for as long as its matrix has to be removed.
        known = {genome for genome in kept if matrix_path(folder, genome).exists()} | self.roster.digests.keys()
        if unknown := [genome for genome in genomes if genome not in known]:
            raise InputError(f"No sample of {self.project.path} has the genome {unknown[0]}")
        return [self.file(matrix_path(folder, genome), genome, default) for genome in sorted(set(genomes) or known)]

    def file(self, path: Path, genome: str | None, default: Recipe) -> Record:
        """Plan one matrix. It keeps its own settings: those in the catalog, or else those that its file states."""
        key = self.project.portable(path)
        if (record := self.registry.records.get(key)) is None or genome not in (None, record.genome):
            record = Record(key, "matrix", path.stem, genome or "", default.as_dict())
            if path.exists() or genome is None:
                record = _as_the_file_states(record, path)
        return replace(record, settings=Recipe(**record.settings).updated(self._given).as_dict())

    def new_file(self, path: Path, genome: str, matrix_id: str | None) -> Record:
        recipe = Recipe().updated(self._given)
        if not self.roster.select(genome, recipe).passing:
            raise InputError(f"No sample of the genome {genome} passes the filters; `matrix explain` says why")
        return Record(self.project.portable(path), "matrix", matrix_id or path.stem, genome, recipe.as_dict())

    def is_unchanged(self, record: Record) -> bool:
        """A quick test, which reads no sample: neither the file nor anything about its genome has changed."""
        try:
            overview = self._overview(record, self._annotation(record))
        except MetaTrawlError:
            return False  # its job reports the cause
        return MatrixInputs.of(record).overview == overview and record.stamp == stamp(self.project.locate(record.path))

    def is_built(self, record: Record, job: BuildJob) -> bool:
        """The full test: the file is untouched, and holds just what the job would write."""
        return MatrixInputs.of(record).made_from == job.inputs and record.stamp == stamp(job.path)

    def inputs(self, record: Record, job: BuildJob) -> str:
        """The `inputs` that the record has once the job is done."""
        return MatrixInputs(job.inputs, self._overview(record, job.annotation)).joined()

    def job(self, record: Record, overwrite: bool) -> BuildJob:
        selection = self.roster.select(record.genome, Recipe(**record.settings))
        if (samples := len(selection.passing)) > MAX_MATRIX_SAMPLES:
            raise InputError(
                f"{samples:,} samples have {record.genome}, and a matrix may have {MAX_MATRIX_SAMPLES:,}; "
                "raise --min-coverage or --min-breadth"
            )
        selection.require_compatible()
        _warn_of_unscreened(record.genome, selection)
        return BuildJob(
            path=self.project.locate(record.path),
            genome=record.genome,
            store=self.project.store_folder,
            profiles=selection.profiles,
            recipe=selection.recipe,
            min_cov=selection.min_cov,
            annotation=self._annotation(record),
            overwrite=overwrite,
        )

    def _annotation(self, record: Record) -> Annotation:
        cache_dir = self.registry.remembered.get("cache_dir")
        return Annotation.find(self.project, record.genome, Recipe(**record.settings), cache_dir)

    def _overview(self, record: Record, annotation: Annotation) -> str:
        return digest(self.roster.digests.get(record.genome), record.settings, annotation.digests)


def _as_the_file_states(record: Record, path: Path) -> Record:
    from metatrawl.matrix.layouts import read_header  # a sync with nothing to do loads no NumPy

    try:
        header = read_header(path, record.genome)
    except (DamagedFileError, InputError):
        if record.genome:
            return record  # it fails in its own job, and so does not stop the other genomes
        raise
    return replace(record, genome=record.genome or header.genome, settings=record.settings | header.recipe)


def _warn_of_unscreened(genome: str, selection: Selection) -> None:
    if selection.recipe.min_sylph_abundance and (count := sum(c.unscreened for c in selection.passing)):
        cause = "min_sylph_abundance is not applied to samples that were never screened"
        event(logging.WARNING, genome=genome, step="matrix-build", status="warning", samples=count, cause=cause)
