"""Each job runs with only its declared inputs present, and changes only its declared outputs."""

import functools
import shutil
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from cohorts import Cohort, make_counts, make_genome
from made_searches import fasta
from small_study import GENOME, serve_genome, simulated_scaffolds, write_reads
from standin import StandIn

from metatrawl.archives.runs import ArchiveRuns
from metatrawl.blast.search import Search
from metatrawl.config.workflow import load_config
from metatrawl.errors import DamagedFileError
from metatrawl.execution.runner import StageRunner
from metatrawl.execution.shell import Shell
from metatrawl.execution.specs import Allowance, DeclaredFiles, StageSpec
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.fixed import FixedReference
from metatrawl.genomes.reference import Genome, Reference
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import release_index
from metatrawl.reads.sources import PackedCopy, ReadFiles
from metatrawl.screen import listing
from metatrawl.settings.counting import ErrorModel, ReadFilters
from metatrawl.store.store import Store
from metatrawl.sync import genome_jobs
from metatrawl.sync import sample_specs as specs
from metatrawl.sync.assemblies import DownloadAssemblies
from metatrawl.sync.blast import blast

SCAFFOLDS = simulated_scaffolds(20_000)


def is_among(file, declared):
    return any(file.is_relative_to(path) for path in declared)


CACHED = type(functools.cache(len))


class Node:
    """Runs a job as a node would that was sent nothing of `root` but the job's inputs."""

    def __init__(self, root, away):
        self.root, self.away, self.ran = root, away, set()
        modules = [module for name, module in list(sys.modules.items()) if name.startswith("metatrawl.")]
        self.caches = [found for module in modules for found in vars(module).values() if type(found) is CACHED]

    def run(self, spec, allowance=None):
        declared = spec.files()
        release_index()
        for cache in self.caches:  # they would stand in for files that are missing
            cache.cache_clear()
        with self.only(declared.inputs):
            before = self.contents()
            result = spec(allowance or Allowance(1, Shell().run))
            changed = {file for file, _ in before.items() ^ self.contents().items()}
            undeclared = [file for file in changed if not is_among(file, [*declared.outputs, *declared.scratch])]
            assert not undeclared, "written but not declared"
            for file in changed:  # only outputs come back
                if not is_among(file, declared.outputs):
                    file.unlink(missing_ok=True)
        self.ran.add(type(spec).__name__)
        return result

    def contents(self):
        return {file: file.read_bytes() for file in self.root.rglob("*") if file.is_file()}

    @contextmanager
    def only(self, inputs):
        hidden = [file for file in self.contents() if not is_among(file, inputs)]
        for number, file in enumerate(hidden):
            file.rename(self.away / str(number))
        try:
            yield
        finally:
            for number, file in enumerate(hidden):
                if not file.exists():
                    (self.away / str(number)).rename(file)


@pytest.fixture
def node(tmp_path, tmp_path_factory):
    return Node(tmp_path, tmp_path_factory.mktemp("away"))


@pytest.fixture
def runner_uses_node(node, monkeypatch):
    run = StageRunner.run

    def run_on_node(runner, stage, work, **options):
        on_node = functools.partial(node.run, work) if isinstance(work, StageSpec) else work
        return run(runner, stage, on_node, **options)

    monkeypatch.setattr(StageRunner, "run", run_on_node)


@pytest.fixture
def ncbi(tmp_path_factory, tmp_path):
    """A stand-in with a genome and a run of it. The genome is also in g.syldb."""
    with StandIn(tmp_path_factory.mktemp("archive")) as archive:
        serve_genome(archive, SCAFFOLDS, tmp_path / "g.syldb")
        archive.add_run("SRR1", *write_reads(archive.folder / "reads", SCAFFOLDS))
        yield archive


@pytest.fixture
def reads(tmp_path):
    return ReadFiles((tuple(write_reads(tmp_path / "reads", SCAFFOLDS)),))


def test_the_jobs_of_a_sample(node, ncbi, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SMALLEST_INDEXED", 0)
    settings, cache, store = ncbi.settings(), GenomeCache(tmp_path / "cache"), tmp_path / "store"
    plan = node.run(specs.LookUpRuns(ArchiveRuns(("SRR1",)), settings))
    reads = node.run(specs.DownloadReads(plan, tmp_path / "downloads", settings))
    sketch, copy = tmp_path / "work" / "reads.sketch", PackedCopy(tmp_path / "work" / "reads.packed", 10**9)
    hits = node.run(specs.ScreenEmbedded([tmp_path / "g.syldb"], cache.folder, reads, sketch, copy=copy))
    assert copy.path.exists()
    assert listing.index_file(tmp_path / "g.syldb", cache.folder).exists()
    assert node.run(specs.DownloadGenomes(cache, [hit.genome for hit in hits], settings)) == [GENOME]
    node.run(specs.CallGenes(cache, GENOME))
    assert node.run(specs.DownloadGenomes(cache, [GENOME], settings)) == [GENOME] and cache.is_ready(GENOME)
    assert len(ncbi.seen("download")) == 2  # the first was for the sylph database
    index = IndexSpec(node.run(specs.PrepareCachedReference(store, cache, [GENOME])), "triage", tmp_path / "work")
    node.run(specs.LoadIndex(index, []))
    counted = node.run(specs.Align(CountSpec("a", reads, index, ReadFilters(), tmp_path / "work", copy)))
    profile = node.run(specs.Summarise(counted, ErrorModel()))
    assert profile.genome_stats["breadth"][0].as_py() > 0.9 and len(profile.gene_stats) > 3


def test_bowtie2_on_a_fixed_reference(node, reads, program, tmp_path):
    program("bowtie2")
    (tmp_path / "g.fna").write_text(fasta(SCAFFOLDS.items()))
    (tmp_path / "g.stb").write_text("left\tg\n")  # so that the other scaffold is a decoy
    given = FixedReference(tmp_path / "g.fna", tmp_path / "g.stb", None)
    index = IndexSpec(node.run(specs.PrepareFixedReference(tmp_path / "store", given)), "bowtie2", tmp_path / "run")
    node.run(specs.WriteIndex(index))
    assert list(index.bowtie2_folder.iterdir())
    assert node.run(specs.Align(CountSpec("a", reads, index, ReadFilters(), tmp_path / "work"))).totals.reads_mapped


def test_the_sylph_program(node, reads, tmp_path):
    def sylph(command, *, log):
        """A stand-in, which names the genome that its database holds."""
        log.write_text("done")
        table = f"Genome_file\tTaxonomic_abundance\tEff_cov\n{command[2].read_text()}.fna\t100\t10\n"
        Path(command[command.index("-o") + 1]).write_text(table)

    (database := tmp_path / "g.syldb").write_text(GENOME)
    hits = node.run(specs.ScreenWithProgram([database], reads, tmp_path / "work"), Allowance(1, sylph))
    assert [hit.genome for hit in hits] == [GENOME]


def test_assemblies(node, ncbi, tmp_path):
    cache = GenomeCache(tmp_path / "cache")
    assert node.run(DownloadAssemblies(cache, [GENOME], ncbi.settings())) == {}
    assert cache.genomes() == [GENOME] and cache.origin(GENOME).source == "ncbi"


@pytest.mark.parametrize("batched", [False, True])
def test_matrices_and_comparisons(node, runner_uses_node, tmp_path, monkeypatch, batched):
    if batched:
        monkeypatch.setattr(genome_jobs, "_MANY_GENOMES", 1)
        monkeypatch.setattr(genome_jobs, "_LEAST_BATCH_GENOMES", 1)
    cohort, genome = Cohort(tmp_path), make_genome()
    cohort.add_all(genome, {f"S{n}": make_counts(genome, n) for n in range(3)})
    assert (cohort.build(), cohort.compare()) == ({"built": 1}, {"compared": 1})
    cohort.add("S3", (genome, make_counts(genome, 3)))
    assert cohort.build() == {"appended": 1}
    assert cohort.compare(share=(1, 1)) == {"tiles_written": 1}
    assert cohort.compare() == {"compared": 1} and len(cohort.results().pairs) == 6
    assert node.ran == ({"GenomeBatch"} if batched else {"BuildMatrix", "CompareMatrix"})


def test_chunks_of_blast(node, runner_uses_node, searches, tmp_path):
    for file in [searches.query("blastn"), *searches.folder.glob("nucl.*")]:
        shutil.copy(file, tmp_path)
    search, config = Search.of("blastn", str(tmp_path / "nucl"), ()), load_config(None, {"threads": 1})
    blast(search, tmp_path / "blastn.fa", tmp_path / "hits", 1, config)
    assert (tmp_path / "hits").read_bytes() == searches.single("blastn") and node.ran == {"ChunkHere"}


def test_a_reference_needs_the_files_that_it_builds_on(node, tmp_path):
    store = Store(tmp_path)
    bases = np.arange(8, dtype=np.uint8) % 4
    part = Genome("g", Reference.from_scaffolds({"a": bases}))
    whole = Genome("g", Reference.from_scaffolds({"a": bases, "b": bases[::-1]}))
    store.add_genome(part)
    store.add_genome(whole, extends=part.reference.id)

    def read(_):
        return store.reference(whole.reference.id).id

    files = store.reference_files(whole.reference.id)
    assert node.run(Trial(DeclaredFiles(files), read)) == whole.reference.id
    with pytest.raises(DamagedFileError, match="is missing"):
        node.run(Trial(DeclaredFiles(files[:1]), read))


@dataclass(frozen=True)
class Trial(StageSpec):
    declared: DeclaredFiles
    work: object

    def files(self):
        return self.declared

    def __call__(self, allowance):
        return self.work(allowance)


def test_a_false_declaration_is_found(node, tmp_path):
    (source := tmp_path / "in").write_text("text")
    copy = tmp_path / "out"

    def work(_):
        copy.write_text(source.read_text())

    with pytest.raises(FileNotFoundError):
        node.run(Trial(DeclaredFiles(outputs=[copy]), work))
    with pytest.raises(AssertionError, match="written but not declared"):
        node.run(Trial(DeclaredFiles(inputs=[source]), work))


def test_every_spec_is_tried_here():
    ours = [spec.__name__ for spec in StageSpec.__subclasses__() if spec.__module__.startswith("metatrawl.")]
    assert len(ours) > 10 and [name for name in ours if name not in Path(__file__).read_text()] == []
