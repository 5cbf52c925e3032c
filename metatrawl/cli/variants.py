"""The commands that look within a strain."""

import click

from metatrawl.cli import variants_change, variants_export, variants_linkage, variants_profile, variants_tables


@click.group()
def variants() -> None:
    """Find SNVs, diversity and selection within strains, from the stored counts."""


variants.add_command(variants_tables.snvs)
variants.add_command(variants_tables.frequencies)
variants.add_command(variants_tables.diversity)
variants.add_command(variants_tables.selection)
variants.add_command(variants_change.change)
variants.add_command(variants_linkage.linkage)
variants.add_command(variants_linkage.codons)
variants.add_command(variants_export.export)
variants.add_command(variants_profile.profile)
