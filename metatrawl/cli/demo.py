"""The command that shows the whole workflow at work."""

from pathlib import Path

import click

from metatrawl.cli import options
from metatrawl.cli.output import print_table
from metatrawl.cli.running import running_flows


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@options.threads
def demo(folder: Path, threads: int | None) -> None:
    """Simulate a small community in DIR, take it through the workflow, and print who shares a strain."""
    from metatrawl.demo.project import SAME_STRAIN_ANI, Demo

    (made := Demo(folder)).require_free()
    with running_flows("metatrawl.flows.demo", "Demo"):
        from metatrawl.flows.demo import run_demo

        pairs = run_demo(folder, threads)
    same = [pair for pair in pairs if pair.same_strain]
    click.echo(f"{len(same)} of {len(pairs)} compared pairs share a strain (popANI of at least {SAME_STRAIN_ANI}):")
    rows = [(pair.genome, pair.sample_1, pair.sample_2, f"{pair.ani:.4f}", pair.positions) for pair in same]
    print_table(["genome", "sample_1", "sample_2", "popANI", "positions"], rows)
    if others := [pair.ani for pair in pairs if not pair.same_strain]:
        click.echo(f"The others carry different strains, at popANI {min(others):.2f} to {max(others):.2f}.")
    click.echo(f"Results: {made.db}, {made.matrices} and {made.compares}. Simulated: {made.inputs / 'truth.csv'}")


COMMANDS: list[click.Command] = [demo]
