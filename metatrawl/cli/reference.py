"""The page docs/settings.md. Write it again with: python -m metatrawl.cli.reference > docs/settings.md"""

from collections.abc import Iterable, Sequence

from metatrawl.archives.settings import ArchiveSettings
from metatrawl.blast.settings import CHUNK_SIZE, GeneSearch, Resources
from metatrawl.compare.settings import CompareSettings
from metatrawl.config.stages import HTCondorSettings, SlurmSettings, Stages, StageSettings
from metatrawl.config.workflow import WorkflowConfig
from metatrawl.flows.plan import Paths
from metatrawl.intake.inputs import StudyInputs
from metatrawl.matrix.settings import BuildSettings
from metatrawl.report.settings import ViewSettings
from metatrawl.settings.counting import NullModelSettings, ProfileSettings
from metatrawl.settings.declaration import Setting, declared
from metatrawl.settings.no_effect import NO_EFFECT
from metatrawl.strains.settings import StrainSettings


def reference_page() -> str:
    return f"""<!-- Made from the settings' declarations by: python -m metatrawl.cli.reference > docs/settings.md -->

# Settings

This page lists every setting, with its flag, its default and the values that it takes.
[Configuration](configuration.md) says where a setting can be given, and which place wins.

## The run

These keys stand at the top of the config. A sample that alone needs more than a total runs alone.

{_keys(WorkflowConfig)}

## Inputs

`metatrawl run` and `sync-all` take these, and the project [follows](runs.md#inputs-that-are-followed) them.

{_settings("Field of `StudyInputs`", declared(StudyInputs).values())}

## Folders and references

The project [remembers](configuration.md#folders-and-references) these.

{_settings("Field of `Paths`", declared(Paths).values())}

## Archives

The table `[archives]` says where [reads](runs.md) and [genomes](genomes.md) come from.

{_keys(ArchiveSettings, flags=False)}

## Profiles

The table `[profile]` changes [results](profiling.md), so the project remembers it.

{_keys(ProfileSettings)}

The rest of [the error model](profiling.md#the-error-model) is in `[profile.null_model]`.

{_keys(NullModelSettings)}

## Matrices

The table is `[matrix_build]`. Each folder [remembers](matrices.md#settings) its filters and options.

{_keys(BuildSettings)}

## Comparisons

The table is `[matrix_compare]`. Each folder [remembers](comparisons.md#what-a-sync-does) its method.

{_keys(CompareSettings)}

## Strains

These have no table. They are [remembered](strains.md#settings-are-remembered), and shared with the report.

{_settings("Field of `StrainSettings`", declared(StrainSettings).values())}

## The report

The table is `[genome_view]`, and the flags are those of `sync-genome-views`. No verdict depends on them.

{_keys(ViewSettings)}

## BLAST

These are flags of [`blast` and `genes annotate`](blast.md).

{_settings("Name", [CHUNK_SIZE, *declared(Resources).values()])}

`genes annotate` also takes these, and remembers them.

{_settings("Name", declared(GeneSearch).values())}

## Stages

Each stage has a table, such as `[stages.alignment]`.

{_stages()}

Each of those tables takes these keys.

{_keys(StageSettings, flags=False)}

## Clusters

`[stages.NAME.slurm]` says what each job of a stage asks of [Slurm](clusters.md).

{_keys(SlurmSettings, flags=False)}

`[stages.NAME.htcondor]` says what it asks of HTCondor.

{_keys(HTCondorSettings, flags=False)}

## Upstream's settings that have no effect

These are accepted, so that upstream's configs and scripts run.

{_no_effect()}
"""


def _keys(table: type, flags: bool = True) -> str:
    settings = [setting for setting in declared(table).values() if not setting.is_table]
    return _settings("Key", settings if flags else [setting._replace(flag=False) for setting in settings])


def _settings(first_heading: str, settings: Iterable[Setting]) -> str:
    return _table((first_heading, "Flag", "Default", "Values", "Meaning"), map(_row, settings))


def _row(setting: Setting) -> list[str]:
    choices = ("true", "false") if bool in setting.types else setting.choices
    values = str(setting.range or "") or ", ".join(map(_code, choices))
    flags = " or ".join(map(_code, setting.flag_name.split("/")))
    is_literal = isinstance(setting.default, str | bool) and not setting.default_text
    default = _code(setting.shown_default) if is_literal else setting.shown_default
    meaning = filter(None, (setting.help, setting.more, "The project remembers it." * setting.remembered))
    return [_code(setting.name), flags, default, values, " ".join(meaning)]


def _stages() -> str:
    rows = ([_code(name), stage.help, stage.shown_default] for name, stage in declared(Stages).items())
    return _table(("Stage", "One job", "Default `workers`"), rows)


def _no_effect() -> str:
    rows = ([f"`[{entry.table}]`", _code(entry.key), _code(entry.flag), entry.reason] for entry in NO_EFFECT)
    return _table(("Table", "Key", "Flag", "Why"), rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """In Markdown, without the columns that are empty."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    heading, *lines = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    return "\n".join([heading, "|---" * len(columns) + "|", *lines])


def _code(text: str | None) -> str:
    return f"`{text}`" if text else ""


if __name__ == "__main__":
    print(reference_page(), end="")
