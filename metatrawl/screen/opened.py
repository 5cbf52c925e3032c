"""Sylph databases that are read by offset and never loaded. Any number of threads may use them at once."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from metatrawl.errors import DamagedFileError, InputError, ToolError
from metatrawl.io.files import locked, published
from metatrawl.io.fingerprints import touch_stamp
from metatrawl.log import event, step
from metatrawl.screen import markers
from metatrawl.screen.contents import Sampling, SketchedGenome, sketched_genomes
from metatrawl.screen.listing import Listing, by_name, index_file, index_lock, needs_index, read_listing
from metatrawl.screen.lookup import SampleKmers
from metatrawl.screen.lookup_kernels import Hashes


class OpenDatabases:
    """A context manager. Large databases get their indexes in the folder `cache`, if it `may_write`."""

    def __init__(self, paths: Sequence[Path], cache: Path, *, may_write: bool = True) -> None:
        self.paths = paths
        with ExitStack() as files:
            self._databases = {path: _Database(path, cache, may_write, files) for path in dict.fromkeys(paths)}
            genomes = [genome for database in self._databases.values() for genome in database.genomes]
            self.genomes = by_name(genomes)
            if len(k := {genome.k for genome in genomes}) != 1:
                raise InputError(f"The genomes of {self} were sketched with different k")
            self.sampling = Sampling(min(genome.c for genome in genomes), k.pop())
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))

    def shortlist(self, sample: SampleKmers) -> list[SketchedGenome]:
        """The genomes that the indexes do not rule out. One that is in two databases comes once."""
        listed = (genome for database in self._databases.values() for genome in database.shortlist(sample))
        return [genome for genome in listed if self.genomes[genome.name] == genome]

    def counted_kmers(self, genome: SketchedGenome, sampling: Sampling) -> Hashes:
        """The hashes by which a genome is found, as far as `sampling` takes them."""
        hashes = self._databases[genome.database].read(genome.kmers_at, genome.kmers)
        return hashes[hashes < sampling.limit]

    def spare_kmers(self, genome: SketchedGenome, sampling: Sampling) -> Hashes:
        hashes = self._databases[genome.database].read(genome.spare_kmers_at, genome.spare_kmers)
        return hashes[hashes < sampling.limit]


def ensure_index(database: Path, cache: Path) -> Path | None:
    """Make or repair a database's index, and return its file. None if the database is too small to need one."""
    with ExitStack() as files:
        opened = _Database(database, cache, True, files)
        by_name(opened.genomes)
        if not needs_index(database):
            return None
        nothing = SampleKmers(np.empty(0, np.uint64), np.empty(0, np.uint32), Sampling(1, 31))
        if opened.shortlist(nothing):  # a pass checks every block, and without an index it rules nothing out
            raise InputError(f"The index of {database} could not be written to {index_file(database, cache).parent}")
    return index_file(database, cache)


class _Database:
    """Its files stay open, so a sync goes on with them if another file takes the database's name."""

    def __init__(self, path: Path, cache: Path, may_write: bool, files: ExitStack) -> None:
        if not path.is_file():
            raise InputError(f"The sylph database {path} does not exist")
        self._path, self._cache, self._may_write, self._files = path, cache, may_write, files
        self._stamp = touch_stamp(path)
        self._file = files.enter_context(path.open("rb"))
        self._as_opened = self._size_and_time()
        self._mending = threading.Lock()
        self._index = (self._open_index() or self._make_index()) if needs_index(path) else None
        self.genomes = self._index[1].genomes if self._index else list(sketched_genomes(path))
        if touch_stamp(path) != self._stamp:
            raise ToolError(f"{path} was changed while it was read")
        if not self.genomes:
            raise InputError(f"{path} holds no genomes")

    def read(self, offset: int, count: int) -> Hashes:
        content = os.pread(self._file.fileno(), 8 * count, offset)
        self._require_unchanged()
        return np.frombuffer(content, "<u8")

    def shortlist(self, sample: SampleKmers) -> list[SketchedGenome]:
        self._require_unchanged()
        if not (index := self._index):
            return self.genomes
        try:
            return list(markers.shortlist(*index, sample))
        except DamagedFileError as error:
            with self._mending:
                if self._index is index:
                    event(logging.WARNING, step="sylph_index", status="warning", cause=error)
                    self._index = self._make_index(damaged=index[0])
            return list(markers.shortlist(*self._index, sample)) if self._index else self.genomes

    def _size_and_time(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _require_unchanged(self) -> None:
        if self._size_and_time() != self._as_opened:
            raise ToolError(f"{self._path} was overwritten during the screen. Sync again.")

    def _open_index(self) -> tuple[BinaryIO, Listing] | None:
        with suppress(OSError), ExitStack() as file:
            index = file.enter_context(index_file(self._path, self._cache).open("rb"))
            if listing := read_listing(index, self._path, self._stamp):
                self._files.push(file.pop_all())
                return index, listing
        return None

    def _make_index(self, damaged: BinaryIO | None = None) -> tuple[BinaryIO, Listing] | None:
        """None if it cannot be written. Every genome is then read for each sample, with the same result."""
        if not self._may_write or touch_stamp(self._path) != self._stamp:
            return None
        path = index_file(self._path, self._cache)
        try:
            with locked(index_lock(self._path, self._cache)):
                made_meanwhile = self._open_index()
                if made_meanwhile and not (
                    damaged and os.path.sameopenfile(made_meanwhile[0].fileno(), damaged.fileno())
                ):
                    return made_meanwhile
                with step("sylph_index", database=self._path) as details, published(path) as partial:
                    genomes = list(sketched_genomes(self._path))
                    markers.write_index(partial, genomes, lambda g: self.read(g.kmers_at, g.kmers), self._stamp)
                    details["genomes"] = len(genomes)
                return self._open_index()
        except OSError as error:
            advice = "without its index, the whole database is read for each sample"
            event(
                logging.WARNING, database=self._path, step="sylph_index", status="warning", cause=error, advice=advice
            )
            return None
