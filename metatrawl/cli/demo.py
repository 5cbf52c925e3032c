"""The command that shows the whole workflow at work."""

from pathlib import Path

import click

from metatrawl.cli import options
from metatrawl.cli.report import print_findings
from metatrawl.cli.running import running_flows


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@options.threads
def demo(folder: Path, threads: int | None) -> None:
    """Simulate four families in DIR, take their reads through the workflow, and write the report."""
    from metatrawl.demo.project import Demo

    (made := Demo(folder)).require_free()
    with running_flows("metatrawl.flows.demo", "Demo"):
        from metatrawl.flows.demo import run_demo

        report = run_demo(folder, threads)
    click.echo(f"Simulated: {made.inputs / 'truth.csv'}. Tables of results: {made.strains}")
    print_findings(report)


COMMANDS: list[click.Command] = [demo]
