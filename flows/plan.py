"""What a sync has to do, and with which files and settings. Imports stay light: most scheduled syncs end here."""

import json
import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from metatrawl.config import SAMPLE_STAGES, ProfileSettings, WorkflowConfig, load_config, overridden
from metatrawl.errors import InputError
from metatrawl.files import user_path
from metatrawl.fingerprints import checksum_of_ends, digest
from metatrawl.flows.scratch import sweep_scratch
from metatrawl.genomes.cache import DEFAULT_FOLDER
from metatrawl.log import event
from metatrawl.profile.restate import outdated_samples
from metatrawl.project.catalog import Connection, Project, remember, remembered
from metatrawl.project.runs import PENDING
from metatrawl.settings import BAM_ENGINE, DEFAULT_ENGINE, Engine, ErrorModel, ReadFilters
from metatrawl.tasks.budget import usable_cores

_FOLDERS = {"cache_dir": DEFAULT_FOLDER, "scratch_dir": "scratch", "output_dir": "outputs"}
_REFERENCE = ("reference_genome", "reference_stb", "reference_genome_genes")
_GENOME_SOURCES = ("sylph_db", "accessions_dir", *_REFERENCE)


@dataclass(frozen=True)
class Paths:
    """What is not given is as the project remembers it. The five that say where genomes come from go together."""

    cache_dir: Path | None = None
    scratch_dir: Path | None = None
    output_dir: Path | None = None
    sylph_db: Path | None = None
    accessions_dir: Path | None = None
    reference_genome: Path | None = None
    reference_stb: Path | None = None
    reference_genome_genes: Path | None = None


@dataclass(frozen=True)
class FixedReference:
    fasta: Path
    stb: Path
    genes: Path | None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.fasta, self.stb, self.genes) if path]

    def stamp(self) -> list[list[int]]:
        """Changes whenever the files may have."""
        return [[stat.st_ino, stat.st_size, stat.st_ctime_ns] for stat in map(Path.stat, self.files)]


@dataclass(frozen=True)
class Method:
    """The settings that change a result."""

    engine: Engine = DEFAULT_ENGINE
    filters: ReadFilters = field(default_factory=ReadFilters)
    error_model: ErrorModel = field(default_factory=ErrorModel)

    def updated(self, given: ProfileSettings) -> Self:
        filters = {name: getattr(given, name) for name in vars(self.filters)}
        null_model = given.null_model
        model = {"error_rate": null_model.error_rate, "p_threshold": null_model.p_threshold, "min_freq": given.min_freq}
        return overridden(self, {"engine": given.alignment_engine, "filters": filters, "error_model": model})


@dataclass(frozen=True)
class Setup:
    """All that profiling a sample depends on, but the sample."""

    project: Project
    config: WorkflowConfig
    method: Method
    cache_dir: Path
    scratch_dir: Path
    output_dir: Path
    sylph_db: Path | None
    accessions_dir: Path | None
    reference: FixedReference | None

    @property
    def threads(self) -> int:
        return self.config.threads or usable_cores()

    @property
    def sample_workers(self) -> int:
        """By default, enough to keep the downloads and the threads busy together."""
        return self.config.sample_workers or 4 + self.threads // 2

    def sylph_db_id(self) -> str | None:
        database = self.sylph_db
        return f"{database.stat().st_size}-{checksum_of_ends(database)}" if database and database.exists() else None

    def require_genomes(self) -> None:
        if not (self.reference or self.sylph_db or self.accessions_dir):
            raise InputError(
                "There is nothing to map the reads to. Give --sylph-db, or --reference-genome with --reference-stb."
            )
        sources = [self.sylph_db, self.accessions_dir, *(self.reference.files if self.reference else ())]
        if missing := [path for path in sources if path and not path.exists()]:
            raise InputError(f"{missing[0]}, which the project remembers, no longer exists")

    def require_programs(self) -> None:
        needed = {"alignment": "bowtie2", "bowtie_build": "bowtie2-build"} if self.method.engine == "bowtie2" else {}
        needed |= {"sylph": "sylph"} if self.sylph_db and self.config.screen_engine == "sylph" else {}
        for stage, program in needed.items():
            if not shutil.which(program, path=self.config.stages[stage].environment.get("PATH")):
                raise InputError(f"{program} is not installed, or not on PATH. The default engines need no program.")


@dataclass(frozen=True)
class Plan:
    """`samples` maps each sample to profile to the time of its last change, which shows if another sync took it.

    `stale` are complete samples that were made otherwise than is asked now, with what differs.
    `changes` are the settings that the project does not remember yet.
    """

    setup: Setup
    samples: dict[str, float]
    stale: dict[str, str]
    to_restate: list[str]
    changes: dict[str, Any]

    @property
    def has_work(self) -> bool:
        return bool(self.samples or self.to_restate)

    def warn_of_stale_samples(self) -> None:
        for difference in sorted(set(self.stale.values())):
            names = [name for name, differs in self.stale.items() if differs == difference]
            advice = "made with other settings than now asked; --reprofile redoes them"
            details = {"stale_samples": len(names), "first": names[0], "differs": difference, "advice": advice}
            event(logging.WARNING, step="sync", status="warning", **details)

    def adopt(self) -> None:
        """Remember the paths and settings, and say which samples do not have them."""
        if not self.samples:  # a run may have been killed after its last sample
            sweep_scratch(self.setup.scratch_dir, self.setup.project.path, ())
        if self.changes:
            with self.setup.project.write() as connection:
                remember(connection, self.changes)
        self.warn_of_stale_samples()


def profiling_config(profile: ProfileSettings, file: Path | None, threads: int | None) -> WorkflowConfig:
    return load_config(file and Path(file), {"threads": threads, "profile": asdict(profile)})


def read_setup(db: Path, given: Paths, config: WorkflowConfig) -> Setup:
    """For work that leaves the project as it is."""
    project = Project.open(db)
    with project.read() as connection:
        known = remembered(connection)
    return _setup(project, config, known | _asked(project, given, config, known))


def plan_sync(db: Path, given: Paths, config: WorkflowConfig, reprofile: bool = False) -> Plan:
    project = Project.open(db)
    with project.read() as connection:
        known = remembered(connection)
        asked = _asked(project, given, config, known)
        setup = _setup(project, config, known | asked)
        pending = connection.execute(f"SELECT run_id, updated_at FROM sra_runs WHERE status IN {PENDING}")
        samples = dict(pending.fetchall())
        made = _how_samples_were_made(connection)
        to_restate = outdated_samples(connection, setup.method.error_model)
    if made and setup.reference and all(map(Path.exists, setup.reference.files)):
        asked["reference_content"] = _reference_content(setup.reference, known.get("reference_content"))
    stale: dict[str, str] = {}
    for engine, settings, changed_at in made:
        if differs := _differences(engine, settings, setup, asked.get("reference_content", {}).get("id")):
            samples |= changed_at if reprofile else {}
            stale |= {} if reprofile else dict.fromkeys(changed_at, ",".join(differs))
    if samples:
        setup.require_genomes()
    changes = {key: value for key, value in asked.items() if known.get(key) != value}
    return Plan(setup, dict(sorted(samples.items())), dict(sorted(stale.items())), to_restate, changes)


def reference_id(genomes: Iterable[tuple[str, str, str | None]], decoy_id: str | None) -> str:
    """A hash of a fixed reference's content, from the name, sequence id and genes id of each genome."""
    return digest(sorted(genomes), decoy_id)


def _asked(project: Project, given: Paths, config: WorkflowConfig, known: Mapping[str, Any]) -> dict[str, Any]:
    """What this command says, as the project remembers it."""
    config.stages.require_clients(SAMPLE_STAGES)
    paths = {name: user_path(path) for name, path in vars(given).items() if path is not None}
    sources = [name for name in _GENOME_SOURCES if name in paths]
    for name in sources:
        kind, exists = ("folder", Path.is_dir) if name == "accessions_dir" else ("file", Path.is_file)
        if not exists(paths[name]):
            raise InputError(f"--{name.replace('_', '-')} names {paths[name]}, which is not a {kind}")
    if set(sources) & set(_REFERENCE) and not set(sources) >= set(_REFERENCE[:2]):
        raise InputError("A fixed reference needs both --reference-genome and --reference-stb")
    method = overridden(Method(), known.get("profile_method", {})).updated(config.profile)
    asked: dict[str, Any] = dict.fromkeys(_GENOME_SOURCES if sources else ()) | {"profile_method": asdict(method)}
    return asked | {name: project.portable(path) for name, path in paths.items()}


def _setup(project: Project, config: WorkflowConfig, settings: Mapping[str, Any]) -> Setup:
    folders = [project.locate(settings.get(name) or default) for name, default in _FOLDERS.items()]
    sylph_db, accessions_dir, fasta, stb, genes = (
        project.locate(settings[name]) if settings.get(name) else None for name in _GENOME_SOURCES
    )
    cache_dir, scratch_dir, output_dir = folders
    method = overridden(Method(), settings["profile_method"])
    setup = Setup(project, config, method, cache_dir, scratch_dir, output_dir, sylph_db, accessions_dir, None)
    if fasta and stb:
        return replace(setup, sylph_db=None, accessions_dir=None, reference=FixedReference(fasta, stb, genes))
    return setup


def _how_samples_were_made(connection: Connection) -> list[tuple[str, dict[str, Any], dict[str, float]]]:
    """Of those that we profiled: the engine, the settings, and the samples with the time of their last change."""
    rows = connection.execute(
        """
        SELECT engine, settings, list(sample_id), list(r.updated_at)
        FROM samples JOIN sra_runs r ON r.run_id = sample_id
        WHERE counts_kind = 'raw' AND r.status = 'complete' GROUP BY ALL
        """
    ).fetchall()
    return [(engine, json.loads(text), dict(zip(names, times, strict=True))) for engine, text, names, times in rows]


def _reference_content(reference: FixedReference, known: dict[str, Any] | None) -> dict[str, Any]:
    """The files are read again only if they were touched."""
    stamp = reference.stamp()
    if known and known["stamp"] == stamp:
        return known
    from metatrawl.genomes.parsing import read_genomes

    genomes, decoy = read_genomes(reference.fasta, reference.stb, reference.genes)
    described = [(g.name, g.reference.id, None if g.genes is None else g.genes.id) for g in genomes]
    return {"stamp": stamp, "id": reference_id(described, decoy.id if decoy else None)}


def _differences(engine: str, settings: Mapping[str, Any], setup: Setup, content_id: str | None) -> list[str]:
    differs = [name for name, value in asdict(setup.method.filters).items() if settings.get(name) != value]
    from_reads = engine != BAM_ENGINE
    if from_reads and engine != setup.method.engine:
        differs.append("alignment_engine")
    if (content_id or (from_reads and setup.sylph_db)) and settings.get("reference") != content_id:
        differs.append("reference")
    if "sylph_db" in settings and setup.sylph_db_id() not in (None, settings["sylph_db"]):
        differs.append("sylph_db")
    return differs
