"""The demo: a simulated community through the three real flows."""

from pathlib import Path

from metatrawl.demo.project import Demo, Pair
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.matrix import build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.server import prefect_server
from metatrawl.flows.sync import sync_profile
from metatrawl.matrix.settings import BuildSettings


def run_demo(folder: Path, threads: int | None = None) -> list[Pair]:
    """Returns every pair that was compared. Running it again does only what is left."""
    demo = Demo(folder)
    with prefect_server():
        demo.prepare()
        sync_profile(demo.db, Paths(cache_dir=demo.cache, sylph_db=demo.sylph_db), threads=threads)
        build_matrices(demo.db, demo.matrices, settings=BuildSettings(min_breadth=0.5), threads=threads)
        compare_matrices(demo.db, demo.matrices, demo.compares, threads=threads)
    return demo.pairs()
