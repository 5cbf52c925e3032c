"""The methods paragraph, from the settings that the samples and comparisons record."""

import json
import platform
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import polars as pl

from metatrawl import __version__
from metatrawl.report.findings import counted
from metatrawl.report.settings import Shown
from metatrawl.report.sharing import Sharing
from metatrawl.settings.counting import ASSEMBLY_ENGINE, BAM_ENGINE
from metatrawl.strains.settings import Criteria

_PACKAGES = ("pysylph", "pyrodigal", "numpy", "scipy", "duckdb", "polars", "plotly")
_ENGINES = {
    "triage": "mapped by seeds, gapless placement and gapped alignment of the doubtful reads",
    "minimap2": "mapped with minimap2",
    "bowtie2": "mapped with Bowtie 2",
    BAM_ENGINE: "counted from existing alignments",
}
_FILTERS = {
    "min_mapq": "mapping quality at least {}",
    "min_baseq": "base quality at least {}",
    "min_read_ani": "read identity at least {}",
    "read_inclusion": "read inclusion '{}'",
}
_DUPLICATES = {
    True: "PCR duplicates removed from libraries with far more than chance gives",
    False: "no search for PCR duplicates",
}
_MATRIX_FILTERS = {
    "min_coverage": "a mean depth of at least {}",
    "min_breadth": "a breadth of at least {}",
    "min_ber": "a ratio of breadth to expected breadth of at least {}",
    "min_sylph_abundance": "an abundance of at least {}%",
}
_TREE = {
    "min_comp_len": "from pairs with at least {} common positions",
    "impute_ani": "with {}% imputed for missing pairs",
    "max_null_fraction": "of samples missing a share of at most {} of their pairs",
    "max_null_samples": "of samples missing at most {} pairs",
}


def versions() -> dict[str, str]:
    names = ("mappy", *_PACKAGES) if find_spec("mappy") else _PACKAGES
    return {"MetaTrawl": __version__, "Python": platform.python_version()} | {name: version(name) for name in names}


def methods(
    made_with: pl.DataFrame, filters: list[dict], genomes: pl.DataFrame, sharing: Sharing, settings: Shown
) -> str:
    """Write the methods paragraph. `filters` are the settings of the compared genomes' matrices."""
    sentences = [f"Strains were compared with MetaTrawl {__version__}."]
    sentences += map(_profiling, made_with.iter_rows(named=True))
    if genomes["size"].count():
        sentences += [*_selection(filters), *_calling(genomes, settings), *_tests(genomes, sharing.groups)]
    if len(sharing.same_species):
        sentences.append(
            "Reference genomes within 95% ANI counted as one species. For sharing rates, each sample's base counts on "
            "them were pooled on the fullest one where possible. Rates with unresolved species are given as bounds."
        )
    return " ".join(sentences)


def _profiling(made: dict[str, Any]) -> str:
    settings, samples = json.loads(made["settings"]), counted(made["samples"], "sample")
    screened = "screened with sylph and " if "sylph_db" in settings else ""
    if made["engine"] == ASSEMBLY_ENGINE:
        return (
            f"The assemblies of {counted(made['samples'], 'isolate')} were cut into error-free pairs of reads, which "
            f"were {screened}{_ENGINES.get(settings.get('mapped_by'), 'mapped elsewhere')}; a base was called where at "
            "least two reads lay and all agreed. Isolates were left out of sharing rates."
        )
    how = _ENGINES.get(made["engine"], "mapped elsewhere") if made["error_model"] else "profiled elsewhere and imported"
    details = [f"MetaTrawl {made['metatrawl_version']}", *_stated(_FILTERS, settings)]
    if made["error_model"]:
        details.append(_DUPLICATES[bool(settings.get("remove_duplicates"))])
    text = f"The reads of {samples} were {screened}{how} ({', '.join(details)})"
    if not made["error_model"]:
        return f"{text}."
    model = json.loads(made["error_model"])
    return (
        f"{text}; for popANI, an allele needed a frequency of at least {model['min_freq']} and a probability under "
        f"{model['p_threshold']} of arising from sequencing errors at a rate of {model['error_rate']}."
    )


def _stated(phrases: dict[str, str], settings: dict[str, Any]) -> list[str]:
    return [phrase.format(settings[name]) for name, phrase in phrases.items() if settings.get(name) is not None]


def _selection(filters: list[dict]) -> Iterator[str]:
    rules = {" and ".join(_stated(_MATRIX_FILTERS, {k: v for k, v in each.items() if v})) for each in filters}
    for rule in sorted(filter(None, rules)):
        yield f"{'Genomes' if len(rules) == 1 else 'Some genomes'} were compared in the samples with {rule}."


def _calling(genomes: pl.DataFrame, settings: Shown) -> Iterator[str]:
    genomes, view = genomes.drop_nulls("size"), settings.view
    threshold, modelled = _threshold(genomes), genomes["modelled"].sum()
    if modelled:
        yield from _by_markers(threshold)
    yield _popani(genomes)
    if modelled == genomes["size"].sum():
        yield "It is given for comparison, and decided no verdict."
    else:
        if modelled:
            yield "It decided the pairs with a sample that was imported without counts, as follows."
        yield from _by_popani(threshold, settings.strains)
    yield (
        f"Clusters were also formed at {view.levels[0]}% and {view.levels[1]}%, and dendrograms by "
        f"{view.linkage_method} linkage{''.join(f', {part}' for part in _stated(_TREE, vars(view)))}."
    )


def _threshold(genomes: pl.DataFrame) -> str:
    """The thresholds that were really used, which may all be genomes' own."""
    least, *others = genomes["threshold"].unique().sort()
    return f"the genome's own threshold (from {least}% to {others[-1]}%)" if others else f"{least}%"


def _by_markers(threshold: str) -> Iterator[str]:
    yield (
        "Each sample's error rate was estimated from its own base counts. Stretches with far too many reads, or with "
        "clusters of minor alleles, were left out. The identity of two samples is that of their dominant strains, "
        "without recombined blocks (dense runs of differences) unless those make up over a tenth of what was compared; "
        "its 95% interval treats the differences in the rest of the genome as Poisson."
    )
    yield (
        f"Samples with an identity of at least {threshold} were pooled into strains, and further strains were "
        "inferred from the minor alleles that those left unexplained. The alleles that tell each strain from the "
        "others (its markers) were sought in every sample. A strain was present if more of them showed than errors "
        "give (P < 0.000001), in at least 0.5% of the reads. That gave up to three strains of a species, with "
        "their shares."
    )
    yield (
        "A pair had the same strain if its identity reached the threshold and the interval allowed at most twice the "
        "differences of the threshold, or three in the genome. Otherwise it probably shared a strain if both samples "
        "showed that strain's markers as often as its shares predict, although a close, unsampled relative cannot "
        "then be excluded; the more strains were seen only once, the closer a relative had to be ruled out. "
        "It had different strains if the identity of two unmixed samples was clearly under the "
        "threshold, or if all strains of one sample were known and none was found in the other, down to a detection "
        "limit stated for each pair. Other pairs had no verdict."
    )


def _popani(genomes: pl.DataFrame) -> str:
    depths = " or ".join(map(str, genomes["min_cov"].unique().sort()))
    return (
        f"Population ANI (popANI) is the share of positions, among those that both samples cover at a depth of at "
        f"least {depths}, at which they have an allele in common; its 95% interval treats differences as Poisson."
    )


def _by_popani(threshold: str, rule: Criteria) -> Iterator[str]:
    yield (
        f"Over at least {100 * rule.min_fraction:g}% of a genome, two samples had the same strain at a popANI of at "
        f"least {threshold}, and different strains if the whole interval lay under that threshold. "
        "Other pairs had no verdict."
    )
    yield (
        f"A sample was taken as mixed if more than {rule.mixed_sites_per_mb:g} positions per megabase had substantial "
        "minor alleles, or if its alleles matched two distinct strains. Mixed samples never joined two clusters, and "
        "two polymorphic samples needed a like consensus, or a third sample, to count as the same strain."
    )


def _tests(genomes: pl.DataFrame, groups: pl.DataFrame) -> Iterator[str]:
    which = ", the same or probable," if genomes["modelled"].sum() else ""
    yield f"The sharing rate is the species with a shared strain{which} over the species with a verdict."
    if permutations := groups["permutations"].drop_nulls().to_list():
        yield (
            f"Rates within and between groups were compared, without controls and without pairs from one subject, by a "
            f"one-sided test of {permutations[0]:,} permutations of subjects, not corrected for multiple testing."
        )
