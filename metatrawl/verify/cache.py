"""The genome cache. Only the files that we wrote have checksums; others are taken as they are."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from metatrawl.errors import DamagedFileError, FormatVersionError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.species_table import read_species, species_file
from metatrawl.verify.problems import Checked, Problem, check_each, setting_aside


def check_cache(cache: GenomeCache, threads: int) -> Checked:
    checked = check_each(partial(_problems, cache), cache.genomes(), threads)
    return Checked(checked.files, [*checked.problems, *check_each(_species_problems, [cache], 1).problems])


def _species_problems(cache: GenomeCache) -> Iterator[Problem]:
    if _fails(partial(read_species, cache)):
        remedy = "Set it aside. The next sync groups the genomes again, and keeps those that its samples use."
        yield Problem(f"{species_file(cache)} is damaged", remedy, setting_aside(species_file(cache)))


def _problems(cache: GenomeCache, genome: str) -> Iterator[Problem]:
    if records := [path for path, read in cache.records(genome).items() if _fails(partial(read, genome))]:
        for path in records:
            yield Problem(f"{path} is damaged", "Set it aside; the genome can be used without it.", setting_aside(path))
        return
    damaged = [path for path in cache.files(genome) if _fails(partial(cache.checked, genome, path))]
    if not damaged:
        return
    cause, set_aside = f"{damaged[0]} is damaged: it is not as it was written", setting_aside(*damaged)
    source = origin.source if (origin := cache.origin(genome)) else ""

    def make_again(fasta: Path | None = None) -> None:
        set_aside()
        if fasta:
            cache.copy_again(genome, fasta)
        cache.annotate(genome)

    if cache.fasta(genome) not in damaged:
        yield Problem(cause, "Set it aside, and make it again from the genome.", make_again)
    elif source == "ncbi":
        yield Problem(cause, "Set it aside, so that the next sync that needs it downloads it again.", set_aside)
    elif Path(source).is_file() and cache.was_copied_from(genome, Path(source)):
        yield Problem(cause, f"Set it aside, and copy {source} again.", partial(make_again, Path(source)))
    else:
        yield Problem(cause, f"Its source is gone or has changed. Give {genome} again with `cache add --replace`.")


def _fails(read: Callable[[], object]) -> bool:
    try:
        read()
    except FormatVersionError:
        raise
    except DamagedFileError:
        return True
    return False
