"""Which samples share a strain of which species, read back from a report for the terminal."""

from typing import NamedTuple

from metatrawl.report.folder import DataFiles

_PROBABLE = 3
"""Its code in a report. `strains.verdicts` has it too, but loads NumPy."""


class SharedSpecies(NamedTuple):
    """`pairs` are some of the `total` pairs that share a strain: two samples, and whether that is only probable."""

    label: str
    total: int
    pairs: list[tuple[str, str, bool]]


def shared_species(files: DataFiles, most: int) -> tuple[list[SharedSpecies], int]:
    """Return the `most` species with most sharing, and how many have any."""
    study = files.read("study")
    genomes, samples = study["genomes"], study["samples"]["name"]
    counts = [
        (same or 0) + (probable or 0) for same, probable in zip(genomes["same"], genomes["probable"], strict=True)
    ]
    shared = sorted((index for index, count in enumerate(counts) if count), key=lambda index: -counts[index])
    found = []
    for index in shared[:most]:
        page, genome, name = files.read(f"genome-{index}"), genomes["id"][index], genomes["name"][index]
        members, edges = [samples[row] for row in page["members"]["sample"]], page["edges"]
        pairs = [
            (min(members[a], members[b]), max(members[a], members[b]), verdict == _PROBABLE)
            for a, b, verdict in zip(edges["a"], edges["b"], edges["verdict"], strict=True)
        ]
        label = f"{name.removesuffix(f' ({genome})')} ({genome})" if name else genome
        found.append(SharedSpecies(label, counts[index], sorted(pairs, key=lambda pair: (pair[2], pair))))
    return found, len(shared)
