"""What `metatrawl run` shows while it works. The log goes to a file; a terminal gets a line for each phase instead."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from metatrawl.cli.log_lines import STDERR
from metatrawl.log import logger

if TYPE_CHECKING:
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

_PHASES = {
    "genomes": "Grouping genomes",
    "sync": "Profiling samples",
    "matrix-build": "Building matrices",
    "matrix-compare": "Comparing samples",
    "strains": "Calling strains",
    "report": "Writing the report",
}
_LINE = re.compile(r'METATRAWL (?:(?P<key>\w+)=(?P<subject>"[^"]*"|\S+) )?step=(?P<step>\S+) status=(?P<status>\S+)')


class RunDisplay(logging.Handler):
    """Follows the log: its lines tell the phase and what is under way. `warnings` are those that were not shown."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self._bars: Bars | None = None
        self._begun: set[str] = set()
        self._current: TaskID | None = None

    @contextmanager
    def showing(self, log_file: Path) -> Iterator[None]:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        to_file = logging.FileHandler(log_file, encoding="utf-8", errors="backslashreplace")
        to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(to_file)
        try:
            if sys.stderr.isatty():
                with self._on_terminal():
                    yield
            else:
                yield
        finally:
            logger.removeHandler(to_file)
            to_file.close()

    def begin(self, step: str) -> None:
        """Show this step as under way, if it is a phase that has not been shown yet."""
        if self._bars and step in _PHASES and step not in self._begun:
            self._end_phase()
            self._begun.add(step)
            self._current = self._bars.add_task(_PHASES[step], total=None, count="", doing="")

    def progress(self, done: int, total: int) -> None:
        if self._bars and self._current is not None and total:
            self._bars.update(self._current, completed=done, total=total, count=f"{done:,}/{total:,}")

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno >= logging.WARNING:
            self.warnings.append(text.removeprefix("METATRAWL "))
        if not (self._bars and (line := _LINE.match(text))):
            return
        self.begin(line["step"])
        if line["key"] in ("sample", "genome") and line["status"] == "start" and self._current is not None:
            self._bars.update(self._current, doing=f"{line['subject']}: {line['step']}")

    @contextmanager
    def _on_terminal(self) -> Iterator[None]:
        from rich import progress
        from rich.console import Console, RenderableType
        from rich.table import Column

        class PhaseBars(progress.Progress):
            def get_renderables(self) -> Iterator[RenderableType]:
                yield from super().get_renderables()
                yield ""  # the cursor rests on a line of its own, for the message of an interrupt

        columns = (
            progress.SpinnerColumn(finished_text="✓"),
            progress.TextColumn("{task.description}"),
            progress.BarColumn(24),
            progress.TextColumn("{task.fields[count]}", justify="right"),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[doing]}", "dim", markup=False, table_column=Column(no_wrap=True)),
        )
        logger.removeHandler(STDERR)
        logger.addHandler(self)
        try:
            with PhaseBars(*columns, console=Console(stderr=True), refresh_per_second=4) as self._bars:
                self._bars.console.show_cursor()  # a kill would leave it hidden
                yield
                self._end_phase()
        finally:
            logger.removeHandler(self)
            logger.addHandler(STDERR)

    def _end_phase(self) -> None:
        if self._bars and self._current is not None:
            self._bars.update(self._current, completed=1, total=1, doing="")
