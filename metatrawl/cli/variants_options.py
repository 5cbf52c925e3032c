"""Options that the commands of `variants` share."""

import click

from metatrawl.cli import options
from metatrawl.variants.settings import AlleleSettings

genomes = click.option("--genome", "genomes", multiple=True, help="Only this genome. Can be repeated.")
samples = click.option("--sample", "samples", multiple=True, help="Only this sample. Can be repeated.")
output_file = click.option("-o", "--output-file", type=options.ANY_FILE, required=True, help="A .csv or .parquet file.")
allele_rules = options.flags_of(AlleleSettings)
choice_of_rows = options.together(options.db, genomes, samples, output_file)
