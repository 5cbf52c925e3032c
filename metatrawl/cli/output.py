"""What commands show while they work: log lines on stderr, and progress bars when that is a terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from metatrawl.log import Progress, logger, no_progress


class _CurrentStderr(logging.Handler):
    """Looks stderr up for each line, because a progress bar replaces it to keep lines above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(record.getMessage() + "\n")


_handler = _CurrentStderr()


def log_to_stderr() -> None:
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        bar.console.show_cursor()  # a kill would leave it hidden
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A ruled table on a terminal; for a pipe or a file, one tab-separated line a row."""
    cells = [["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        print("\n".join(map("\t".join, [columns, *cells])))
        return
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in columns))
    for row in cells:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)
