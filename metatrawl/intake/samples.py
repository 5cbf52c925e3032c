"""Finding the samples that are new to a project, or that have new files, among its inputs."""

import logging
import os
import shlex
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from metatrawl.archives.runs import GROUP_OF_RUNS, RUN, RunRecord
from metatrawl.archives.settings import ArchiveSettings
from metatrawl.errors import InputError
from metatrawl.genomes.names import fasta_stem
from metatrawl.intake.followed import Followed, FollowedInput
from metatrawl.intake.inputs import StudyInputs
from metatrawl.io.files import user_path
from metatrawl.io.fingerprints import content_digest
from metatrawl.io.limits import check_name
from metatrawl.io.tables import NoHeaderError
from metatrawl.log import event, left_out
from metatrawl.project.known import KnownSamples
from metatrawl.project.register import NewSource
from metatrawl.reads.sources import AssemblyFile, ReadFiles
from metatrawl.sheets.fastq_names import FASTQ_ENDING
from metatrawl.sheets.folders import read_folder
from metatrawl.sheets.isolate_files import isolate_files
from metatrawl.sheets.samples import read_accession_list, read_reads_sheet, read_run_table


def new_samples(
    given: StudyInputs, followed: Followed, known: KnownSamples, archives: ArchiveSettings
) -> tuple[dict[str, NewSource], dict[str, str]]:
    """Return what there is to register, and the known samples that a sheet now lists under other names, by those.

    Samples that were deleted or purged are never among the first.
    """
    samples, origins, renamed = dict[str, NewSource](), dict[str, str](), dict[str, str]()
    _refuse_single_files(given.reads or ())

    def add(found: Mapping[str, NewSource], origin: object) -> None:
        for name, source in found.items():
            check_name(name, "sample")
            if samples.setdefault(name, source) != source:
                if isinstance(source, AssemblyFile):
                    raise _name_is_taken(name, source.path, origins[name])
                raise InputError(
                    f"{origins[name]} and {origin} both have a sample {name}. "
                    "Rename one or, if they are one sample, list all its files in one sheet."
                )
            origins[name] = str(origin)

    for reads in followed.look("reads", given.reads):
        add(_with_new_files(found := _read_files(reads, known), known), reads.path)
        others = {name: files for name, files in found.items() if name not in known.states and name not in samples}
        renamed |= {name: sample for name, files in others.items() if (sample := known.sample_of(files.paths[0]))}
    for isolates in followed.look("isolates", given.isolates):
        add(_with_new_files(_assemblies(isolates, known), known), isolates.path)
    runs = _archive_runs(given.accessions or (), followed, known, archives)
    add({run.accession: [run] for run in runs}, "the accessions")
    _warn_of_lost_lanes(known, samples)
    return samples, renamed


def _refuse_single_files(reads: Sequence[Path]) -> None:
    """They are what a shell makes of `--reads fastq/*`. A project that followed them would miss later files."""
    if files := [path for path in map(user_path, reads) if FASTQ_ENDING.search(path.name) and path.is_file()]:
        folder = shlex.quote(os.path.commonpath([file.absolute().parent for file in files]))
        raise InputError(
            f"{files[0]} is one file of reads. Give the folder, as in --reads {folder}, "
            "or a sheet that lists the files that you want."
        )


def _warn_of_lost_lanes(known: KnownSamples, registered_anew: Container[str]) -> None:
    """Files that are all gone have been archived. If only some are, the user may mean to do without them."""
    for name, groups in known.files.items():
        if len(groups) > 1 and known.states[name] == "complete" and name not in registered_anew:
            paths = known.paths_of(name)
            if 0 < len(gone := [path for path in paths if not path.exists()]) < len(paths):
                cause = "some of its files are gone, and its profile still counts their reads"
                advice = "to do without them, list the others in a sheet for samples add-reads --replace"
                event(
                    logging.WARNING,
                    sample=name,
                    step="input",
                    status="warning",
                    gone=gone[0],
                    cause=cause,
                    advice=advice,
                )


def _read_files(reads: FollowedInput, known: KnownSamples) -> dict[str, ReadFiles]:
    def is_settled(name: str, file: Path) -> bool:
        return known.has_file(file) or known.was_removed(name, [file])

    def is_archived_or_removed(name: str, missing: set[str]) -> bool:
        return known.was_removed(name) or bool(missing and missing <= {path.name for path in known.paths_of(name)})

    if not reads.path.is_dir():
        return read_reads_sheet(reads.path, is_archived_or_removed)
    found = read_folder(reads.path, is_settled, may_be_empty=not reads.is_new)
    if found.samples or reads.is_new:
        found.log_passed_over()
    return found.samples


def _assemblies(isolates: FollowedInput, known: KnownSamples) -> dict[str, AssemblyFile]:
    found = isolate_files(isolates.path)
    if (new := [file for file in found.files if not known.has_file(file)]) or isolates.is_new:
        found.log_passed_over()
    if isolates.is_new and not found.files:
        raise InputError(f"{isolates.path} holds no FASTA files")
    if not new:
        return {}
    from metatrawl.sheets.assemblies import find_assemblies  # it loads NumPy

    return find_assemblies(new)


def _with_new_files(found: Mapping[str, ReadFiles | AssemblyFile], known: KnownSamples) -> dict[str, NewSource]:
    """Files that a sample has already stay that sample's, whatever they are called now."""
    samples = dict[str, NewSource]()
    for name, source in found.items():
        files = source.paths if isinstance(source, ReadFiles) else [source.path]
        if all(map(known.has_file, files)):
            continue
        if name not in known.states:
            name = next(filter(None, map(known.sample_of, files)), name)
        if known.was_removed(name, files):
            continue
        if isinstance(source, AssemblyFile):
            _require_same_isolate(name, source.path, known)
        else:
            _require_all_it_had(name, files, known)
        if samples.setdefault(name, source) != source:
            raise InputError(f"{files[0]} is like a file of the sample {name}, and so is another. Keep one of them.")
    return samples


def _require_same_isolate(name: str, file: Path, known: KnownSamples) -> None:
    """Under a known name, an assembly must be the one that the sample has, though it may be moved or compressed."""
    if name not in known.states:
        return
    lacking, place = known.files_not_among(name, [file]), (file.parent.resolve(), fasta_stem(file))
    if not known.paths_of(name) or any((old.parent, fasta_stem(old)) != place for old in lacking):
        raise _name_is_taken(name, file, "the project")


def _name_is_taken(name: str, assembly: Path, holder: str) -> InputError:
    return InputError(
        f"{assembly} would be the isolate {name}, but {holder} has a sample of that name. An isolate is a sample of "
        f"its own, so rename its file or folder, as to {name}_isolate."
    )


def _require_all_it_had(name: str, files: Sequence[Path], known: KnownSamples) -> None:
    """Under a known name, files must include those that the sample has, though these may be moved or compressed."""
    stems = {(file.parent.resolve(), FASTQ_ENDING.sub("", file.name)) for file in files}
    lacking = [
        old for old in known.files_not_among(name, files) if (old.parent, FASTQ_ENDING.sub("", old.name)) not in stems
    ]
    if had := [*lacking, *filter(RUN.fullmatch, known.runs.get(name, ()))]:
        raise InputError(
            f"{files[0]} is named for the sample {name}, which is made of other reads: {had[0]}. If the new files are "
            "another sample, rename them. Otherwise register them with samples add-reads, and --append or --replace."
        )


def _archive_runs(
    given: Sequence[str], followed: Followed, known: KnownSamples, archives: ArchiveSettings
) -> list[RunRecord]:
    """ENA is asked for the runs of a study when it is given, and when a list that names it has changed."""
    accessions = [word.strip().upper() for word in given if _is_accession(word.strip())]
    lists = [word for word in given if not _is_accession(word.strip())]
    if sequences := [word for word in lists if _holds_sequences(user_path(word))]:
        raise InputError(f"{sequences[0]} is no list of accessions. Put --reads, --isolates or --genomes before it.")
    if odd := [word for word in lists if not user_path(word).is_file() and not Path(word).suffix]:
        raise InputError(
            f"{odd[0]} is neither an accession, such as SRR000001 or PRJEB37924, nor a file that lists them"
        )
    runs = []
    for path, _ in followed.look("accessions", lists):
        if (note := {"digest": content_digest(path)}) != followed.note("accessions", path):
            followed.set_note("accessions", path, note)
            accessions += (listed := _listed_accessions(path))
            if all(map(RUN.fullmatch, listed)):
                with suppress(NoHeaderError):
                    runs += read_run_table(path)
    if groups := [accession for accession in accessions if GROUP_OF_RUNS.fullmatch(accession)]:
        from metatrawl.archives.ena import expand_accessions

        runs += expand_accessions(list(dict.fromkeys(groups)), archives)
    runs += [RunRecord(accession) for accession in accessions if RUN.fullmatch(accession)]
    described = {run.accession: run for run in reversed(runs)}  # the first says most
    if removed := sorted(filter(known.was_removed, described)):
        left_out("they were deleted, and runs add brings them back", runs=len(removed), first=removed[0])
    return [run for name, run in sorted(described.items()) if not (known.has_run(name) or known.was_removed(name))]


def _listed_accessions(path: Path) -> list[str]:
    try:
        return read_accession_list(path)
    except InputError as error:
        advice = "If a pattern such as fastq/* named this file, give the folder instead, as in --reads fastq."
        raise InputError(f"{str(error).rstrip('.')}. {advice}") from error


def _holds_sequences(path: Path) -> bool:
    return path.is_dir() or fasta_stem(path) != path.name or bool(FASTQ_ENDING.search(path.name))


def _is_accession(word: str) -> bool:
    return bool(RUN.fullmatch(word) or GROUP_OF_RUNS.fullmatch(word))
