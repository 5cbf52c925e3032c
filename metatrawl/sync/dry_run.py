"""What a sync would do, download and need, found without changing anything."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from metatrawl.archives.reads import plan_reads
from metatrawl.archives.runs import ArchiveRuns
from metatrawl.archives.settings import ArchiveSettings
from metatrawl.errors import MetaTrawlError
from metatrawl.project.runs import Sample, registered_samples
from metatrawl.project.states import outcome
from metatrawl.reads.sources import AlignmentFile, AssemblyFile, ReadFiles
from metatrawl.sync.plan import SyncPlan

_LOOKUPS_AT_ONCE = 4
_LOCAL_SOURCES = {ReadFiles: "fastq", AlignmentFile: "bam", AssemblyFile: "assembly"}


@dataclass(frozen=True)
class Forecast:
    """`source` is ena, sra, fastq, bam or assembly; or the state of a sample that is left out, with a `reason`.

    A sample that would be profiled again has the change of its inputs for a `reason`.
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
    project = plan.setup.project
    with project.read() as connection:
        samples = registered_samples(project, connection, list(plan.samples))
    found = forecast_samples(samples, plan.setup.config.archives)
    return [replace(each, reason=each.reason or plan.reopened.get(each.sample_id)) for each in found]


def forecast_samples(samples: list[Sample], archives: ArchiveSettings) -> list[Forecast]:
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        return list(pool.map(lambda sample: _forecast(sample, archives), samples))


def peak_scratch(forecasts: list[Forecast], sample_workers: int) -> int:
    """The bytes needed if the largest samples are under way together. With less, samples wait their turn."""
    return sum(sorted((sample.scratch_bytes for sample in forecasts), reverse=True)[:sample_workers])


def _forecast(sample: Sample, archives: ArchiveSettings) -> Forecast:
    if not isinstance(sample.source, ArchiveRuns):
        return Forecast(sample.sample_id, _LOCAL_SOURCES[type(sample.source)])
    try:
        reads = plan_reads(sample.source, archives)
    except MetaTrawlError as error:
        return Forecast(sample.sample_id, outcome(error)[0], reason=str(error))
    source = "ena" if all(run.files for run in reads.runs) else "sra"
    return Forecast(sample.sample_id, source, reads.download_bytes, reads.scratch_bytes)
