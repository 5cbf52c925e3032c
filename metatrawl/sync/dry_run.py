"""What a sync would do, download and need, found without changing anything."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from metatrawl.archives.reads import plan_reads
from metatrawl.archives.runs import ArchiveRuns
from metatrawl.archives.settings import ArchiveSettings
from metatrawl.changes.species import cause
from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.log import event
from metatrawl.project.runs import Sample, can_be_read, registered_samples
from metatrawl.project.screens import Screened
from metatrawl.project.states import outcome
from metatrawl.reads.sources import AlignmentFile, AssemblyFile, LocalSource, ReadFiles
from metatrawl.sync.plan import SyncPlan
from metatrawl.sync.scratch import room_for_copy

UNEXAMINED = "unexamined"
_LOOKUPS_AT_ONCE = 4
_LOCAL_SOURCES = {ReadFiles: "fastq", AlignmentFile: "bam", AssemblyFile: "assembly"}
# Counting keeps about 50 bytes for a pair of reads, which takes at least 100 bytes compressed and 500 as text.
_KEPT_OF_COMPRESSED, _KEPT_OF_TEXT = 0.5, 0.1


@dataclass(frozen=True)
class Forecast:
    """`source` is ena, sra, fastq, bam or assembly; or the state of a sample that is left out, with a `reason`.

    A sample that would be profiled again has the change of its inputs for a `reason`. One that may hold a new species
    has the source screen, unexamined or reads-gone, and the `download_bytes` that `--reprofile` would fetch.
    """

    sample_id: str
    source: str
    download_bytes: int = 0
    scratch_bytes: int = 0
    reason: str | None = None

    @property
    def would_be_profiled(self) -> bool:
        return self.source in ("ena", "sra", *_LOCAL_SOURCES.values())


def forecast(plan: SyncPlan) -> list[Forecast]:
    """The samples that would be profiled, and then those that would not be although they may hold a new species."""
    project, species = plan.setup.project, plan.species
    if species.to_examine():
        from metatrawl.sync.examine import as_sketches_tell  # NumPy loads only if the databases have changed

        species = as_sketches_tell(plan.setup, species)
    reasons = {name: f"it was made with other settings: {differs}" for name, differs in plan.reprofiled.items()}
    reasons |= plan.reopened | species.to_profile(plan.reprofile)
    names = sorted({*plan.samples, *reasons})
    behind = {sample.sample_id: (sample, advice) for sample, advice in species.without(set(names)).left_behind()}
    with project.read() as connection:
        samples = registered_samples(project, connection, [*names, *behind])
    found = forecast_samples(samples, plan.setup.config.archives)
    return [
        _left_behind(each, sample, *behind[each.sample_id])
        if each.sample_id in behind
        else replace(each, reason=each.reason or reasons.get(each.sample_id))
        for each, sample in zip(found, samples, strict=True)
    ]


def warn_of_missing_programs(plan: SyncPlan) -> None:
    """Warn of what would stop the sync. A dry run goes on, since the sync may be meant for another machine."""
    try:
        plan.setup.require_programs()
    except InputError as error:
        event(logging.WARNING, step="sync", status="warning", cause=error)


def forecast_samples(samples: list[Sample], archives: ArchiveSettings) -> list[Forecast]:
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        return list(pool.map(lambda sample: _forecast(sample, archives), samples))


def peak_scratch(forecasts: list[Forecast], sample_workers: int) -> int:
    """The bytes needed if the largest samples are under way together. With less, samples wait their turn."""
    return sum(sorted((sample.scratch_bytes for sample in forecasts), reverse=True)[:sample_workers])


def _forecast(sample: Sample, archives: ArchiveSettings) -> Forecast:
    if not isinstance(sample.source, ArchiveRuns):
        return Forecast(sample.sample_id, _LOCAL_SOURCES[type(sample.source)], 0, _local_scratch(sample.source))
    try:
        reads = plan_reads(sample.source, archives)
    except MetaTrawlError as error:
        return Forecast(sample.sample_id, outcome(error)[0], reason=str(error))
    source = "ena" if all(run.files for run in reads.runs) else "sra"
    return Forecast(sample.sample_id, source, reads.download_bytes, reads.scratch_bytes)


def _local_scratch(source: LocalSource) -> int:
    """Estimate from the sizes of a sample's own files what profiling it puts into scratch."""
    if not can_be_read(source):
        return 0
    if not isinstance(source, ReadFiles):
        return round(_KEPT_OF_COMPRESSED * source.path.stat().st_size)
    copy, size = room_for_copy(source.paths), sum(path.stat().st_size for path in source.paths)
    return copy + round((_KEPT_OF_COMPRESSED if copy else _KEPT_OF_TEXT) * size)


def _left_behind(if_profiled: Forecast, sample: Sample, screened: Screened, advice: str) -> Forecast:
    name, why = sample.sample_id, cause(screened)
    if not can_be_read(sample.source):
        return Forecast(name, "reads-gone", reason=f"{why}; {advice}")
    if isinstance(sample.source, ReadFiles):
        return Forecast(name, "screen", reason=f"{why}; it would be screened again, and mapped if it holds any")
    return Forecast(name, UNEXAMINED, if_profiled.download_bytes, reason=f"{why}; {advice}")
