"""The command line. Command modules import the library inside their functions, so that `--help` stays quick."""

import atexit
import gc
import io
import sys

import click

from metatrawl import __version__
from metatrawl.cli.commands import Commands
from metatrawl.cli.output import log_to_stderr
from metatrawl.cli.repeats import SingleValuesGroup
from metatrawl.errors import MetaTrawlError
from metatrawl.process.interrupts import exit_interrupted, handle_interrupts, was_interrupted


@click.group(
    cls=SingleValuesGroup,
    commands=Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="metatrawl")
def cli() -> None:
    """Find which metagenomic samples share which bacterial strains."""
    log_to_stderr()


def main() -> None:
    """Exit with 0 on success, 1 for bad data or a failed sample, 2 for bad usage and 130 on an interrupt."""
    # Imports make many objects and no garbage: walking them, as they load and at exit, is a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    handle_interrupts()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # a sample's name may have letters that the locale lacks
    try:
        sys.exit(cli.main(prog_name="metatrawl", standalone_mode=False))
    except (Exception, KeyboardInterrupt) as error:
        if was_interrupted() or isinstance(error, click.Abort | KeyboardInterrupt):
            sys.stdout.flush()
            exit_interrupted()
        if isinstance(error, click.ClickException):
            error.show()
            sys.exit(error.exit_code)
        if not isinstance(error, MetaTrawlError | OSError):
            raise
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
