"""Giving genomes the names of their species."""

from pathlib import Path

import click

from metatrawl.cli import options

taxonomy_option = click.option(
    "--taxonomy",
    type=options.EXISTING_FILE,
    multiple=True,
    help="Species' names: a summary of GTDB-Tk, or a taxonomy file of GTDB. May be repeated.",
)


@click.group()
def names() -> None:
    """Give genomes the names of their species, for tables, figures and queries."""


@names.command()
@options.db
@taxonomy_option
def add(db: Path, taxonomy: tuple[Path, ...]) -> None:
    """Name the project's genomes, and those that it fetches later. A later table corrects an earlier one."""
    from metatrawl.project.catalog import Project
    from metatrawl.project.names import add_taxonomy

    if not taxonomy:
        raise click.UsageError("Give a table with --taxonomy.")
    lineages = add_taxonomy(Project.open(db), taxonomy)
    click.echo(f"named={lineages.named} kept_for_later={lineages.kept_for_later}")
    click.echo("The tables of strains and the report get the names when you next run their commands.", err=True)


@names.command("list")
@options.db
def list_(db: Path) -> None:
    """List the project's genomes with their names, NCBI taxa and lineages."""
    from metatrawl.cli.output import print_table
    from metatrawl.project.catalog import Project
    from metatrawl.project.names import known_genomes, read_taxa

    project = Project.open(db)
    taxa = read_taxa(project, sorted(known_genomes(project)))
    rows = ((genome, taxon.name, taxon.taxon_id, taxon.lineage) for genome, taxon in taxa.items())
    print_table(("genome", "name", "taxon_id", "lineage"), rows)
