"""The process that holds a sylph database. pysylph keeps the GIL and can end its process, so it never runs in ours.

It ends with the socket that it is given. Each socket sent over that one brings the path of a sample's sketch as a line
of JSON, and gets a line back from a fork, which shares the database's memory. Imports stay light.
"""

import json
import multiprocessing
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import pysylph

from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.genomes.names import genome_name


class Sylph:
    def __init__(self, databases: list[str]) -> None:
        # A genome that is in two databases would have its k-mers shared out between its copies.
        by_name = {genome_name(genome.name): genome for database in databases[::-1] for genome in _load(database)}
        genomes = pysylph.Database(by_name.values())
        if len(k := {genome.k for genome in genomes}) != 1:
            raise InputError(f"The genomes of {' and '.join(databases)} were sketched with different k")
        self.sampling = {"c": min(genome.c for genome in genomes), "k": k.pop()}
        self._profiler = pysylph.Profiler(genomes, minimum_ani=None, seq_id=None)

    def screen(self, sketch: str) -> list[tuple[str, float, float]]:
        with open(sketch, "rb") as file:  # noqa: PTH123 - pysylph itself takes only paths that are UTF-8
            hits = self._profiler.profile(pysylph.SampleSketch.load(file))
        return [(hit.genome_sketch.name, hit.taxonomic_abundance, hit.coverage) for hit in hits]


def _load(database: str) -> pysylph.Database:
    try:
        genomes = pysylph.Database.load(database)
    except (OSError, ValueError) as error:
        raise InputError(f"{database} is cut short or not a sylph database: {error}") from error
    if not len(genomes):
        raise InputError(f"{database} holds no genomes")
    return genomes


def _send(line: socket.socket, **reply: Any) -> None:
    line.sendall(json.dumps(reply).encode() + b"\n")


def _send_error(line: socket.socket, error: MetaTrawlError) -> None:
    _send(line, error=type(error).__name__, message=str(error))


def _answer(sylph: Sylph, line: socket.socket, inherited: list[socket.socket]) -> None:
    # Left open here, these would hide the death of their own process.
    for other in inherited:
        other.close()
    try:
        _send(line, result=sylph.screen(json.loads(line.makefile("rb").readline())))
    except MetaTrawlError as error:
        _send_error(line, error)


def _serve(sylph: Sylph, control: socket.socket) -> None:
    forks: dict[Any, tuple[BaseProcess, socket.socket]] = {}
    while True:
        for ready in wait([control, *forks]):
            if ready is not control:
                process, line = forks.pop(ready)
                process.join()
                with line, suppress(ConnectionError):
                    _send(line, status=process.exitcode)
            elif descriptors := socket.recv_fds(control, 1, 1)[1]:
                line, others = socket.socket(fileno=descriptors[0]), [control, *(line for _, line in forks.values())]
                process = multiprocessing.get_context("fork").Process(target=_answer, args=(sylph, line, others))
                process.start()
                forks[process.sentinel] = process, line
            else:
                return


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    try:
        sylph = Sylph(sys.argv[2:])
        _send(control, result=sylph.sampling)
        _serve(sylph, control)
    except MetaTrawlError as error:
        _send_error(control, error)
    finally:
        for fork in multiprocessing.active_children():
            fork.kill()


if __name__ == "__main__":
    main()
