"""Preparing many samples on threads and committing them in batches."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from metatrawl.errors import MetaTrawlError
from metatrawl.log import event
from metatrawl.project.profiles import SampleProfile

Progress = Callable[[int, int], None]

_COMMIT_EVERY_SECONDS = 3
_COMMIT_SAMPLES = 200


@dataclass
class Outcome:
    imported: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """Why, by sample."""

    def fail(self, sample_id: str, error: Exception) -> None:
        self.failed[sample_id] = str(error)
        event(logging.ERROR, sample=sample_id, step="import", status="failed", error=error)


@dataclass(frozen=True)
class Importer:
    """`prepare` writes a sample's counts to the store, and `commit` enters samples in the catalog."""

    prepare: Callable[[str], SampleProfile]
    commit: Callable[[list[SampleProfile]], None]

    def run(self, sample_ids: Sequence[str], outcome: Outcome, threads: int | None, progress: Progress | None) -> None:
        batch: list[SampleProfile] = []
        due = time.monotonic() + _COMMIT_EVERY_SECONDS
        for done, (sample_id, prepared) in enumerate(self._prepared(sample_ids, threads or os.cpu_count() or 1), 1):
            try:
                batch.append(prepared.result())
            except (MetaTrawlError, OSError) as error:
                outcome.fail(sample_id, error)
            if batch and (done == len(sample_ids) or len(batch) == _COMMIT_SAMPLES or time.monotonic() > due):
                self.commit(batch)
                for profile in batch:
                    outcome.imported.append(profile.sample_id)
                    event(sample=profile.sample_id, step="import", status="done", genomes=len(profile.file.genomes))
                batch, due = [], time.monotonic() + _COMMIT_EVERY_SECONDS
            if progress:
                progress(done, len(sample_ids))

    def _prepared(self, sample_ids: Sequence[str], threads: int) -> Iterator[tuple[str, Future[SampleProfile]]]:
        """In order, and only so far ahead that the threads keep busy during a commit."""
        pool = ThreadPoolExecutor(threads)
        pending = []
        try:
            for sample_id in sample_ids:
                pending.append((sample_id, pool.submit(self.prepare, sample_id)))
                if len(pending) > 8 * threads:
                    yield pending.pop(0)
            yield from pending
        finally:
            pool.shutdown(cancel_futures=True)
