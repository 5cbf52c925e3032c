"""The command that finds what changed between samples."""

from pathlib import Path
from typing import Any

import click

from metatrawl.cli import options, variants_options
from metatrawl.cli.output import print_table
from metatrawl.settings.evolution import ChangeLimits


@click.command()
@options.db
@click.option("--output-dir", type=options.FOLDER, required=True, help="The folder for the six tables.")
@click.option(
    "--sample", "samples", multiple=True, help="Follow these samples, in this order, and no subjects. Repeat it."
)
@click.option("--subject", "subjects", multiple=True, help="Only this subject. Can be repeated.")
@variants_options.genomes
@click.option("--subject-column", metavar="COLUMN", help="The metadata that names the person. [default: the project's]")
@click.option("--time-column", metavar="COLUMN", help="The metadata that orders the samples. [default: date]")
@options.flags_of(ChangeLimits)
@click.option("--format", "suffix", type=click.Choice(["csv", "parquet"]), default="csv", help="Of the tables.")
def change(db: Path, output_dir: Path, suffix: str, fdr: float | None, min_change: float | None, **chosen: Any) -> None:
    """Find what changed along each subject's samples: SNVs, genes and blocks, and whether the strain is the same."""
    import polars as pl

    from metatrawl.project.catalog import Project
    from metatrawl.query.evolution import Evolution
    from metatrawl.variants.judging import VERDICTS

    given = {name: value for name, value in {"fdr": fdr, "min_change": min_change}.items() if value is not None}
    pairs = Evolution(Project.open(db), limits=ChangeLimits(**given), **chosen).write(output_dir, suffix)
    counts = {verdict: (pl.col("verdict") == verdict).sum() for verdict in VERDICTS}
    summary = pairs.group_by("genome", maintain_order=True).agg(pl.first("name"), **counts)
    print_table(summary.columns, summary.iter_rows())
