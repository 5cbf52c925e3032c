"""The queries' names, and the project's genomes of their species."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.genomes.assemblies import read_assembly
from metatrawl.genomes.names import fasta_files_in, fasta_stem
from metatrawl.genomes.reference import Reference, decode_bases
from metatrawl.io.files import user_path
from metatrawl.project.catalog import Project
from metatrawl.project.references import best_covered_references
from metatrawl.species.ani import Comparer
from metatrawl.species.grouping import closest

_SPECIES_ANI, _LEAST_ANI = 95.0, 93.0
"""A diverse species, such as H. pylori, has strains below the usual limit. Mapping the query then decides."""


def named_queries(paths: Iterable[str | Path]) -> dict[str, Path]:
    """FASTA files, and those in folders, by their names without the ending."""
    files = dict[str, Path]()
    for path in map(user_path, paths):
        if not (found := fasta_files_in(path) if path.is_dir() else [path]):
            raise InputError(f"{path} holds no FASTA files")
        for file in found:
            if not file.is_file():
                raise InputError(f"{file} is not a file. A query is the FASTA file of one isolate.")
            if not (other := files.setdefault(fasta_stem(file), file)).samefile(file):
                raise InputError(f"{other} and {file} would both be named {fasta_stem(file)}")
    if not files:
        raise InputError("Give at least one query: the FASTA file of an isolate")
    return files


def queries_by_genome(project: Project, files: Mapping[str, Path], threads: int) -> dict[str, list[str]]:
    """The names of the queries that may be of each genome's species. A redundant project has several for one query."""
    with project.read() as connection:
        references = best_covered_references(connection)
    # A query may be named like a genome, but no genome's name is a query's with a line break before it.
    contigs = {f"\n{name}": list(map(decode_bases, read_assembly(path))) for name, path in files.items()}
    if not references:
        raise InputError(f"{project.path} has no profiled sample to search. Run metatrawl sync-profile first.")

    def load(name: str) -> Reference | list[bytes]:
        return contigs[name] if name in contigs else project.store.reference(references[name])

    near = {
        genome: Comparer(load(genome)) for genome in closest(list(references), list(contigs), load, _LEAST_ANI, threads)
    }
    found = dict[str, list[str]]()
    for name in sorted(files):
        similarities = {genome: comparer.to(contigs[f"\n{name}"]) for genome, comparer in near.items()}
        fitting = [genome for genome, similarity in similarities.items() if similarity.same_species(_LEAST_ANI)]
        best = max(fitting, key=lambda genome: similarities[genome].ani, default=None)
        for genome in fitting:
            if genome == best or similarities[genome].same_species(_SPECIES_ANI):
                found.setdefault(genome, []).append(name)
    return dict(sorted(found.items()))
