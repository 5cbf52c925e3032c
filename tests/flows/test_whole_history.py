"""After any history of a project, every result equals that of a fresh project, or names what is left out.

METATRAWL_HISTORIES sets how many histories are tried.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from made_searches import fasta
from small_study import simulated_scaffolds, strain, write_reads

from metatrawl import StrainSettings, open_strains
from metatrawl.errors import InputError
from metatrawl.flows.chain import sync_all
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.matrix import build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.strains import call_strains
from metatrawl.genomes.cache import GenomeCache
from metatrawl.matrix.settings import BuildSettings
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.project.runs import delete_runs
from metatrawl.reads.sources import ReadFiles
from metatrawl.sync.outcome import SamplesFailedError

G = simulated_scaffolds(6000)
NAMES, STRAINS = st.sampled_from("abc"), st.sampled_from([0, 4, 9])
COMPARED = ["genome", "sample_1", "sample_2", "verdict", "differences", "positions"]


class Study:
    """A project and its files. `lanes` gives the strain in each lane of each sample, and `lists` its genome's name."""

    def __init__(self, folder, lanes, lists, assembly, name="p"):
        self.folder, self.db = folder, Project.create(folder / f"{name}.duckdb").path
        self.lanes, self.lists = dict(lanes), dict(lists)
        (folder / "lists").mkdir(exist_ok=True)
        for genome, number in (("G", assembly), ("H", 0)):
            self.cache(genome, number)
        for sample, strains in self.lanes.items():
            self.list(sample, self.lists[sample])
            self.register(sample, [self.write(sample, *lane) for lane in enumerate(strains)])

    def cache(self, genome, number):
        (file := self.folder / "new.fna").write_text(fasta(strain(G, number).items()))
        GenomeCache(self.folder / "cache").add(genome, file, replace=True)

    def list(self, sample, genome):
        (self.folder / "lists" / f"{sample}.txt").write_text(genome)
        self.lists[sample] = genome

    def write(self, sample, lane, number):
        return tuple(write_reads(self.folder / f"{sample}{lane}", strain(G, number)))

    def register(self, sample, pairs, known_reads="refuse"):
        register(Project.open(self.db), {sample: ReadFiles(tuple(pairs))}, known_reads=known_reads)

    def sync(self, threshold=None, **folders):
        sync_all(self.db, Paths(accessions_dir=self.folder / "lists"), strains=StrainSettings(threshold), **folders)


@cache
def fresh_pairs(lanes, lists, assembly, threshold):
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder), lanes, lists, assembly)
        study.sync(threshold)
        return set(open_strains(study.db).pairs().select(COMPARED).rows())


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.assembly, self.threshold = Path(tempfile.mkdtemp()), 0, None
        self.study = Study(self.folder, {"a": (0,), "b": (0,), "c": (9,)}, dict.fromkeys("abc", "G"), self.assembly)
        self.deleted, self.unreadable, self.is_synced = set(), set(), False
        self.sync()

    def teardown(self):
        try:
            self.check_without_syncing()
            self.sync()
        finally:
            shutil.rmtree(self.folder)

    @rule(sample=NAMES, number=STRAINS, listed_again=st.booleans())
    def deliver_again(self, sample, number, listed_again):
        self.study.lanes[sample] = (number,) * len(self.study.lanes[sample])
        pairs = [self.study.write(sample, *lane) for lane in enumerate(self.study.lanes[sample])]
        if listed_again:
            self.study.register(sample, pairs)
            self.deleted.discard(sample)
        self.unreadable.discard(sample)
        self.is_synced = False

    @rule(sample=NAMES, number=STRAINS)
    def add_lane(self, sample, number):
        if sample not in self.deleted and number not in self.study.lanes[sample]:
            pair = self.study.write(sample, len(self.study.lanes[sample]), number)
            with pytest.raises(InputError, match="--append"):
                self.study.register(sample, [pair])
            self.study.register(sample, [pair], "append")
            self.study.lanes[sample] += (number,)
            self.is_synced = False

    @rule(sample=NAMES)
    def deliver_a_cut_file(self, sample):
        (self.folder / f"{sample}0_2.fastq.gz").write_bytes(self.study.write("whole", 0, 1)[1].read_bytes()[:-30])
        self.unreadable.add(sample)
        self.is_synced = False

    @precondition(lambda self: self.is_synced)
    @rule(sample=NAMES)
    def archive(self, sample):
        for file in self.folder.glob(f"{sample}?_?.fastq.gz") if sample not in self.deleted else ():
            file.unlink()
            self.unreadable.add(sample)

    @rule()
    def touch_everything(self):
        for file in (*self.folder.glob("*.fastq.gz"), *self.folder.glob("cache/*/*"), *self.folder.glob("lists/*")):
            file.touch()

    @rule(number=st.sampled_from([0, 2]))
    def replace_genome(self, number):
        self.study.cache("G", number)
        self.assembly, self.is_synced = number, False

    @rule(sample=NAMES, genome=st.sampled_from("GH"))
    def edit_list(self, sample, genome):
        self.study.list(sample, genome)
        self.is_synced = False

    @rule(sample=NAMES)
    def delete(self, sample):
        if not self.deleted:
            delete_runs(Project.open(self.study.db), [sample])
            self.deleted.add(sample)

    @rule(threshold=st.sampled_from([99.5, 99.999]))
    def choose_threshold(self, threshold):
        call_strains(self.study.db, settings=StrainSettings(threshold))
        self.threshold = threshold

    @rule()
    def make_a_trial(self):
        matrices, compares, strains = (self.folder / "trial" / name for name in ("m", "c", "s"))
        build_matrices(self.study.db, matrices, settings=BuildSettings(min_coverage=1000))
        compare_matrices(self.study.db, matrices, compares)
        call_strains(self.study.db, compares, strains, StrainSettings(90))

    @rule()
    def let_another_project_try_the_folders(self):
        other = Study(self.folder, {"x": (0,), "y": (4,)}, dict.fromkeys("xy", "H"), self.assembly, name="other")
        with pytest.raises(InputError, match="another project"):
            other.sync()

    @rule()
    def move_the_project(self):
        moved = Path(tempfile.mkdtemp())
        self.folder = self.study.folder = self.folder.replace(moved)
        self.study.db = moved / self.study.db.name

    @rule()
    def check_without_syncing(self):
        strains = open_strains(self.study.db)
        self.check(strains.pairs(), strains.left_out)

    @rule()
    def sync(self):
        """With no setting given, as a schedule runs it."""
        with suppress(*[SamplesFailedError] * bool(self.unreadable)):
            self.study.sync()
        pairs, left_out = (pl.read_csv(self.folder / "strains" / f"{name}.csv") for name in ("pairs", "left_out"))
        assert set(left_out["sample_id"]) <= self.unreadable
        self.check(pairs, left_out)
        self.is_synced = True

    def check(self, pairs, left_out):
        live = sorted(self.study.lanes.keys() - self.deleted)
        lanes, lists = (tuple((name, of[name]) for name in live) for of in (self.study.lanes, self.study.lists))
        found, fresh = set(pairs.select(COMPARED).rows()), fresh_pairs(lanes, lists, self.assembly, self.threshold)
        assert found <= fresh
        named = set(left_out.select("genome", "sample_id").rows())
        for genome, *samples in (row[:3] for row in fresh - found):
            assert named & {(genome, None), *((scope, sample) for scope in (genome, None) for sample in samples)}


@pytest.mark.timeout(0)
def test_any_history_gives_what_a_fresh_project_gives(server):
    histories = int(os.environ.get("METATRAWL_HISTORIES", 2))
    limits = settings(max_examples=histories, stateful_step_count=10, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(History, settings=settings(limits, phases=["generate"]))
