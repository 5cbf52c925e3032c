"""The commands for what only reads can show: linkage and whole codons."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metatrawl.cli import options, variants_options
from metatrawl.cli.variants_tables import write_table
from metatrawl.variants.linkage_settings import LinkageSettings
from metatrawl.variants.settings import AlleleSettings

if TYPE_CHECKING:
    import polars as pl

    from metatrawl.variants.linked_samples import SampleTable

_shared_options = options.together(variants_options.choice_of_rows, variants_options.allele_rules)


@click.command()
@_shared_options
@options.flags_of(LinkageSettings)
def linkage(min_fragments: int | None, **flags: Any) -> None:
    """Write how strongly alleles on the same fragments are linked."""
    from metatrawl.variants.linkage import LINKAGE, linkage_table

    settings = LinkageSettings() if min_fragments is None else LinkageSettings(min_fragments)
    _write(LINKAGE, partial(linkage_table, min_fragments=settings.min_fragments), **flags)


@click.command()
@_shared_options
def codons(**flags: Any) -> None:
    """Write the whole codons that fragments show, with their amino acids."""
    from metatrawl.variants.codons import WHOLE_CODONS, codon_table

    _write(WHOLE_CODONS, codon_table, **flags)


def _write(
    schema: "pl.Schema",
    table: "SampleTable",
    db: Path,
    genomes: Sequence[str],
    samples: Sequence[str],
    output_file: Path,
    **alleles: Any,
) -> None:
    from metatrawl.project.catalog import Project
    from metatrawl.variants.linked_samples import LinkedTables

    tables = LinkedTables(Project.open(db), table, AlleleSettings(**alleles), samples)
    write_table(schema, tables.of, db, genomes, samples, output_file)
