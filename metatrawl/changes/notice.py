"""Finding the profiles that are not of their samples' present inputs. Each cause is told by one function here.

The answer follows from the files and the catalog as they are, so a change that is undone leaves no trace.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from metatrawl.changes.genomes import cached_genome, listed_genomes, reference_content
from metatrawl.changes.reads import differ_from_registered, files_have_changed, present_reads
from metatrawl.changes.seen import SeenFiles
from metatrawl.errors import DamagedFileError, InputError
from metatrawl.project import inputs
from metatrawl.project.catalog import Connection, Project, remember, remembered
from metatrawl.project.runs import Sample, list_runs, registered_samples
from metatrawl.project.sources import REFERENCE_KEYS, GenomeSources

Cause = tuple[str, str]
"""A sample, and why its profile is outdated."""

_OTHER_READS = "its reads have changed since it was profiled"


@dataclass
class Changes:
    """What has changed since the samples were profiled.

    `outdated` gives the cause for each sample whose counts no longer hold.

    `other_files` are samples that were skipped, and have other files now.
    `other_genes` are the genomes of each sample that have other genes in the cache, on the same sequence.
    `unreadable` are the errors of genomes that can no longer be checked. Their samples are among the outdated.
    """

    seen: SeenFiles
    has_profiles: bool
    settings: dict[str, Any] = field(default_factory=dict)
    outdated: dict[str, str] = field(default_factory=dict)
    other_files: list[str] = field(default_factory=list)
    other_genes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unreadable: list[InputError | DamagedFileError] = field(default_factory=list)

    def keep_notes(self) -> None:
        """Spare the next command the reading of files that were touched. A read-only project does without."""
        if self.seen.notes or self.settings:
            with suppress(OSError), self.seen.project.write() as connection:
                inputs.write_seen_files(connection, self.seen.notes)
                remember(connection, self.settings)


class RecordedInputs(NamedTuple):
    """What the catalog says of the profiles' inputs, which `find_changes` compares with the present ones."""

    known: dict[str, Any]
    """The settings that the project remembers."""
    settings: dict[str, Any]
    """The same, with those that are asked now in their place."""
    sources: GenomeSources
    seen_files: list[inputs.SeenFile]
    has_profiles: bool
    profiles: list[inputs.Profiled]
    files: dict[str, list[inputs.RegisteredFiles]]
    of_runs: list[Sample]
    skipped: list[str]
    genome_versions: list[tuple[str, str | None, str | None]]
    genome_sets: dict[str, str]


def recorded_inputs(
    project: Project, connection: Connection, asked: Mapping[str, Any] | None = None, look: bool = True
) -> RecordedInputs:
    """Read what `find_changes` needs from the catalog. `asked` overrides remembered settings.

    Opening the catalog is a tenth of a short command, so one that has it open anyway calls this itself.
    """
    known = remembered(connection)
    settings = known | dict(asked or {})
    sources = GenomeSources.from_settings(project, settings)
    profiles, files = inputs.profiles_to_check(connection), inputs.registered_files(connection)
    of_runs = [profile.sample_id for profile in profiles if profile.sample_id not in files]
    return RecordedInputs(
        known=known,
        settings=settings,
        sources=sources,
        seen_files=inputs.read_seen_files(connection),
        has_profiles=inputs.has_raw_profiles(connection),
        profiles=profiles,
        files=files,
        of_runs=registered_samples(project, connection, of_runs) if of_runs else [],
        skipped=[run.run_id for run in list_runs(connection, ["skipped"]) if run.run_id in files],
        genome_versions=[] if sources.reference else inputs.genome_versions(connection),
        genome_sets=inputs.genome_sets(connection) if sources.accessions_dir and look else {},
    )


def outdated_profiles(project: Project, recorded: RecordedInputs | None = None) -> dict[str, str]:
    """Return the samples that belong in no matrix, with the cause. It is for syncs: it keeps what it finds out."""
    changes = find_changes(project, recorded)
    changes.keep_notes()
    return changes.outdated


def outdated_for_results(project: Project) -> dict[str, str]:
    """Like `outdated_profiles`, for a command that only reads: it writes to the catalog only if an input has changed.

    Without that note, the old verdicts would come back once the new files are archived.
    """
    changes = find_changes(project)
    if changes.outdated or changes.seen.found_other_content:
        changes.keep_notes()
    return changes.outdated


def find_changes(project: Project, recorded: RecordedInputs | None = None, look: bool = True) -> Changes:
    """Compare each profile's inputs with the present ones, writing nothing.

    Call it with the catalog closed, since reading a copied file can take minutes.
    Without `look`, no file is read, and each is taken to be as it was last seen.
    """
    if recorded is None:
        with project.read() as connection:
            recorded = recorded_inputs(project, connection, look=look)
    known, sources, files = recorded.known, recorded.sources, recorded.files
    seen = SeenFiles(project, recorded.seen_files, look)
    changes = Changes(seen, recorded.has_profiles)
    runs = {sample.sample_id: present_reads(sample, seen) for sample in recorded.of_runs}
    same_reference = all(recorded.settings.get(key) == known.get(key) for key in REFERENCE_KEYS)
    causes = [
        *_other_reads(recorded.profiles, files, runs, seen),
        *_other_lists(sources, recorded.genome_sets, seen),
        *_other_cached_genomes(sources, recorded.genome_versions, changes),
        *_other_reference(sources, known.get("reference_content", {}), same_reference, changes),
    ]
    changes.outdated = dict(reversed(causes))  # the first cause of each
    changes.other_files = [name for name in recorded.skipped if differ_from_registered(name, files[name], seen)]
    return changes


def _other_reads(
    profiles: list[inputs.Profiled],
    files: Mapping[str, list[inputs.RegisteredFiles]],
    runs: Mapping[str, list[list[str]]],
    seen: SeenFiles,
) -> Iterator[Cause]:
    for profile in profiles:
        name = profile.sample_id
        if profile.unread:
            yield name, "MetaTrawl 2.0.0 left it empty without checking that its reads could be read"
        elif name in files:
            if files_have_changed(profile, files[name], seen):
                yield name, _OTHER_READS
        elif profile.registered_since if profile.reads is None else profile.reads != runs[name]:
            yield name, _OTHER_READS


def _other_lists(sources: GenomeSources, genome_sets: Mapping[str, str], seen: SeenFiles) -> Iterator[Cause]:
    if sources.accessions_dir and sources.accessions_dir.is_dir():
        for name, genomes in genome_sets.items():
            if listed_genomes(sources.accessions_dir, name, seen) not in (None, genomes):
                yield name, "its list of genomes has changed since it was profiled"


def _other_cached_genomes(
    sources: GenomeSources, versions: list[tuple[str, str | None, str | None]], changes: Changes
) -> Iterator[Cause]:
    """Yield the samples that were mapped to a cached genome whose sequence has changed.

    A sample's reads go to the best of its genomes, so a change of one can move the counts of all.
    """
    now, unreadable = {}, set()
    for genome in sorted({genome for genome, *_ in versions}):
        try:
            now[genome] = cached_genome(sources.cache, genome, changes.seen)
        except (InputError, DamagedFileError) as error:
            changes.unreadable.append(error)
            unreadable.add(genome)

    def has_other_sequence(genome: str, reference_id: str | None) -> bool:
        return genome in unreadable or ((ids := now[genome]) is not None and ids.reference_id != (reference_id or ""))

    def has_other_genes(genome: str, genes_id: str | None) -> bool:
        return bool(genes_id and (ids := now[genome]) and ids.genes_id not in ("", genes_id))

    changed = {
        name for name, bases, genes in versions if has_other_sequence(name, bases) or has_other_genes(name, genes)
    }
    if not changed:
        return
    with changes.seen.project.read() as connection:
        uses = inputs.users_of_genomes(connection, changed)
    for name, genome, reference_id, genes_id in uses:
        if has_other_sequence(genome, reference_id):
            is_removed = (ids := now.get(genome)) is not None and not ids.reference_id
            yield (
                name,
                f"the cached genome {genome} has {'been removed' if is_removed else 'changed'} since it was profiled",
            )
        elif has_other_genes(genome, genes_id):
            changes.other_genes[name].append(genome)


def _other_reference(
    sources: GenomeSources, known: Mapping[str, Any], same_files: bool, changes: Changes
) -> Iterator[Cause]:
    """Yield the samples that were mapped to a fixed reference whose files have been replaced.

    Naming other files is a change of settings, and leaves the samples as they are. Replacing the files is not.
    """
    if not (sources.reference and changes.has_profiles):
        return
    try:
        content = reference_content(sources.reference, known, same_files) if changes.seen.look else dict(known)
        replaced = content.get("replaced", [])
        changes.settings = {} if content == known else {"reference_content": content}
    except InputError as error:
        changes.unreadable.append(error)
        replaced = [known.get("id"), *known.get("replaced", [])]
    if replaced:
        with changes.seen.project.read() as connection:
            samples = inputs.users_of_references(connection, replaced)
        yield from ((name, "the reference's files have changed since it was profiled") for name in samples)
