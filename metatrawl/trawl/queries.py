"""The queries' names, and the project's genomes of their species."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.genomes.assemblies import read_assembly
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import read_genome
from metatrawl.genomes.reference import Reference, decode_bases
from metatrawl.io.files import user_path
from metatrawl.project.catalog import Project
from metatrawl.project.references import best_covered_references
from metatrawl.sheets.isolate_files import isolate_files, isolate_name
from metatrawl.species.ani import Comparer
from metatrawl.species.grouping import closest

_SPECIES_ANI, _LEAST_ANI = 95.0, 93.0
"""A diverse species, such as H. pylori, has strains below the usual limit. Mapping the query then decides."""


def named_queries(paths: Iterable[str | Path]) -> dict[str, Path]:
    """FASTA files, and those in folders, by the names that they would have as isolates."""
    files = dict[str, Path]()
    for path in map(user_path, paths):
        (found := isolate_files(path)).log_passed_over()
        if not found.files:
            raise InputError(f"{path} holds no FASTA files")
        for file in found.files:
            if not file.is_file():
                raise InputError(f"{file} is not a file. A query is the FASTA file of one isolate.")
            if not (other := files.setdefault(isolate_name(file), file)).samefile(file):
                raise InputError(f"{other} and {file} would both be named {isolate_name(file)}")
    if not files:
        raise InputError("Give at least one query: the FASTA file of an isolate")
    return files


def queries_by_genome(project: Project, files: Mapping[str, Path], threads: int) -> dict[str, list[str]]:
    """The names of the queries that may be of each genome's species. A redundant project has several for one query."""
    with project.read() as connection:
        references = best_covered_references(connection)
    contigs = _contigs(files)
    if not references:
        raise InputError(f"{project.path} has no profiled sample to search. Run metatrawl sync-profile first.")
    return _match(
        list(references), lambda name: project.store.reference(references[name]), contigs, _LEAST_ANI, threads
    )


def queries_by_cached_genome(
    cache: GenomeCache, genomes: Sequence[str], files: Mapping[str, Path], threads: int
) -> dict[str, list[str]]:
    """The same among genomes on which no sample has counts. The queries are not mapped to those, so ANI decides."""

    def reference(genome: str) -> Reference:
        return read_genome(genome, cache.fasta(genome)).reference

    return _match(genomes, reference, _contigs(files), _SPECIES_ANI, threads) if genomes else {}


def _contigs(files: Mapping[str, Path]) -> dict[str, list[bytes]]:
    # A query may be named like a genome, but no genome's name is a query's with a line break before it.
    return {f"\n{name}": list(map(decode_bases, read_assembly(path))) for name, path in files.items()}


def _match(
    genomes: Sequence[str],
    reference: Callable[[str], Reference],
    contigs: Mapping[str, list[bytes]],
    least_ani: float,
    threads: int,
) -> dict[str, list[str]]:
    def load(name: str) -> Reference | list[bytes]:
        return contigs[name] if name in contigs else reference(name)

    near = {genome: Comparer(load(genome)) for genome in closest(genomes, list(contigs), load, least_ani, threads)}
    found = dict[str, list[str]]()
    for key in sorted(contigs):
        similarities = {genome: comparer.to(contigs[key]) for genome, comparer in near.items()}
        fitting = [genome for genome, similarity in similarities.items() if similarity.same_species(least_ani)]
        best = max(fitting, key=lambda genome: similarities[genome].ani, default=None)
        for genome in fitting:
            if genome == best or similarities[genome].same_species(_SPECIES_ANI):
                found.setdefault(genome, []).append(key.removeprefix("\n"))
    return dict(sorted(found.items()))
