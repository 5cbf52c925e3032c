"""The subflow of one sample, from its source to its commit. The steps are in flows/steps.py."""

from typing import cast

from prefect import task
from prefect.exceptions import CancelledRun
from prefect.states import Cancelled, State

from metatrawl.errors import MetaTrawlError
from metatrawl.execution.budget import Stopped
from metatrawl.flows import steps
from metatrawl.flows.served import subflow
from metatrawl.prefect_support.task_calls import TASK_OPTIONS
from metatrawl.profile.specs import CountSpec
from metatrawl.project.states import outcome
from metatrawl.sync.sample import SampleWork


@subflow(name="profile-sample", named_after="sample_id")
def profile_sample(sample_id: str, sample: SampleWork) -> MetaTrawlError | State | None:
    """Profile one sample of a sync. Returns why it was left out, if it was."""
    try:
        with sample.in_scratch():
            reads = steps.download(sample)
            hits = steps.screen(sample, reads)
            genomes = steps.genomes(sample, hits)
            filters = sample.setup.method.filters
            linkage = sample.setup.method.collect_linkage and sample.commits  # a bundle has no place for it
            count = CountSpec(sample_id, reads, genomes, filters, sample.work_folder, sample.reads_copy, linkage)
            with sample.room_to_map(count) as memory:
                steps.index(sample, count)
                counted = steps.align(sample, count, memory)
            profile = steps.summarise(sample, counted, genomes, hits)
            steps.commit(sample, profile)
    except MetaTrawlError as error:
        if outcome(error)[0] == "failed":
            raise
        return error  # held, skipped or unavailable, which is no failure of this flow
    except Stopped:
        return Cancelled(message="The sync was stopped.")
    return None


def run_subflow(sample: SampleWork) -> None:
    """Profile a sample in a subflow of the current flow. Raises why it failed or was left out."""
    if left_out := _call_subflow(sample.name, sample):
        raise left_out


# Prefect numbers a flow's subflows without a lock, unless each is called from a task.
@task(name="sample", task_run_name="{sample_id}", **TASK_OPTIONS)
def _call_subflow(sample_id: str, sample: SampleWork) -> MetaTrawlError | None:
    try:
        return cast(MetaTrawlError | None, profile_sample(sample_id, sample))
    except CancelledRun:
        raise Stopped from None
