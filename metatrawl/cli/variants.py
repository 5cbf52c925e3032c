"""The commands that look within a strain."""

import click


@click.group()
def variants() -> None:
    """Find SNVs, diversity and selection within strains, from the stored counts."""
