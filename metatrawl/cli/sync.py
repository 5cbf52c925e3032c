"""The commands that profile samples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metatrawl.cli import options
from metatrawl.cli.dispatch import FlowCall, dispatch
from metatrawl.cli.output import print_table
from metatrawl.flows.plan import Paths
from metatrawl.settings.counting import NullModelSettings, ProfileSettings

if TYPE_CHECKING:
    from metatrawl.sync.outcome import SyncReport
    from metatrawl.sync.plan import SyncPlan

_profiling_options = options.together(
    options.flags_of(Paths),
    options.threads,
    options.workflow_config,
    options.flags_of(ProfileSettings),
    options.flags_of(NullModelSettings),
    options.no_effect_flags("profile", "profile.null_model"),
)


def _flow_arguments(
    threads: int | None, workflow_config: Path | None, sylph_db: tuple[Path, ...] | None, **flags: Any
) -> tuple[Paths, dict[str, Any]]:
    """The paths, and the arguments of `profiling_config`, which the flows take too."""
    paths = Paths(sylph_db=list(sylph_db) if sylph_db else None, **options.values_of(Paths, flags))
    null_model = NullModelSettings(**options.values_of(NullModelSettings, flags))
    profile = ProfileSettings(null_model=null_model, **options.values_of(ProfileSettings, flags))
    return paths, {"profile": profile, "workflow_config": workflow_config, "threads": threads}


@click.command()
@options.db
@_profiling_options
@click.option("--dry-run", is_flag=True, help="List the work, the download size and the scratch needed; do nothing.")
@click.option("--reprofile", is_flag=True, help="Also redo samples made with another engine, filters or reference.")
@click.option("--keep-profile-outputs", is_flag=True, help="Also write each sample's bundle into --output-dir.")
@click.option("--skip-dependency-check", is_flag=True, help="Do not look for optional programs before starting.")
def sync_profile(
    db: Path, dry_run: bool, reprofile: bool, keep_profile_outputs: bool, skip_dependency_check: bool, **flags: Any
) -> None:
    """Profile every pending sample, and commit each on its own.

    The project remembers the folders, references and settings, so later syncs need only --db.
    """
    from metatrawl.execution.budget import share_free_memory
    from metatrawl.sync.outcome import SyncReport
    from metatrawl.sync.plan import plan_sync, profiling_config

    paths, settings = _flow_arguments(**flags)
    config = profiling_config(**settings)
    share_free_memory(config.threads)
    plan = plan_sync(db, vars(paths), config, reprofile)
    if dry_run:
        _print_forecast(plan)
        return
    if plan.samples and not skip_dependency_check:
        plan.setup.require_programs()  # the flow does so too, but only once its server has started

    def only_remember(_: object) -> SyncReport:
        plan.adopt()
        return SyncReport()

    switches = {
        "reprofile": reprofile,
        "keep_profile_outputs": keep_profile_outputs,
        "skip_dependency_check": skip_dependency_check,
    }
    flow = FlowCall("sync:sync_profile", {"db": db, "paths": paths, **settings, **switches}, _load_engines)
    run = partial(dispatch, "Profiling", flow, only_remember, has_work=plan.has_work, work_needs_flow=True)
    _summarise("sync-profile", "imported", run)


@click.command()
@options.db
@click.option("--remaining-csv", type=options.EXISTING_FILE, required=True, help="From `profiles remaining`.")
@_profiling_options
def profile_sra(db: Path, remaining_csv: Path, **flags: Any) -> None:
    """Profile the listed samples into ZipStrain bundles, and leave the project as it is."""
    from metatrawl.execution.budget import share_free_memory
    from metatrawl.io.lists import read_list
    from metatrawl.sync.outcome import SyncReport
    from metatrawl.sync.plan import profiling_config, read_setup

    paths, settings = _flow_arguments(**flags)
    config = profiling_config(**settings)
    share_free_memory(config.threads)
    setup = read_setup(db, vars(paths), config)
    samples = [row["run_id"] for row in read_list(remaining_csv, "run_id", ("sample_id", "run", "run_accession"))]
    if samples:
        setup.require_genomes()
        setup.require_programs()
    flow = FlowCall("sync:profile_sra", {"db": db, "samples": samples, "paths": paths, **settings})
    run = partial(dispatch, "Profiling", flow, lambda _: SyncReport(), has_work=bool(samples), work_needs_flow=True)
    _summarise("profile-sra", "completed", run)


def _summarise(command: str, verb: str, run: Callable[[], "SyncReport"]) -> None:
    from metatrawl.sync.outcome import SamplesFailedError

    def show(report: "SyncReport") -> None:
        counts = f"{verb}={len(report.complete)} skipped={len(report.skipped)} failed={len(report.failed)}"
        restated = f" restated={report.restated}" if report.restated else ""
        click.echo(f"{command} requested={report.requested} {counts}{restated}")

    try:
        show(run())
    except SamplesFailedError as error:
        show(error.report)
        raise


def _print_forecast(plan: "SyncPlan") -> None:
    from dataclasses import astuple, fields

    from metatrawl.sync.dry_run import UNEXAMINED, Forecast, forecast, peak_scratch, warn_of_missing_programs

    plan.warn_of_other_settings()
    warn_of_missing_programs(plan)
    samples = forecast(plan)
    print_table([field.name for field in fields(Forecast)], map(astuple, samples))
    download = sum(sample.download_bytes for sample in samples if sample.would_be_profiled)
    unexamined = [sample.download_bytes for sample in samples if sample.source == UNEXAMINED]
    more = f" unexamined={len(unexamined)} reprofile_download_gb={sum(unexamined) / 1e9:.3f}" if unexamined else ""
    for source, label in ("screen", "to_screen"), ("reads-gone", "reads_gone"):
        if number := sum(sample.source == source for sample in samples):
            more += f" {label}={number}"
    click.echo(
        f"dry-run samples={sum(sample.would_be_profiled for sample in samples)} restate={len(plan.to_restate)} "
        f"download_gb={download / 1e9:.3f} scratch_gb={peak_scratch(samples, plan.setup.sample_workers) / 1e9:.3f}"
        f"{more}"
    )


def _load_engines() -> None:
    from metatrawl.profile.engines import warm_up

    warm_up()
