"""Choosing the genetic code, and the strands and codes of genes that were stored without them."""

import random
import shutil
import zipfile
from dataclasses import replace

import pytest
from cohorts import Cohort, make_counts
from made_annotations import SENSE, coding, reverse

from metatrawl.errors import DamagedFileError
from metatrawl.genomes import annotation
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.codons import completed
from metatrawl.genomes.parsing import read_genome
from metatrawl.genomes.reference import Gene, Genes
from metatrawl.project.genes import ProjectGenes
from metatrawl.project.profiles import commit_profiles
from metatrawl.store import store


def made_genome(folder, code):
    """60 genes of 1,002 bases on both strands, rich in A and T."""
    rng = random.Random(code)
    sense = [codon for codon in SENSE for _ in range(2 ** sum(map(codon.count, "AT")))] + ["TGA"] * 2 * (code == 4)
    stops = ["TAA", "TAG"] + ["TGA"] * (code == 11)
    genes = ["TAAGGAGGTTTTTT" + coding(rng, 334, rng.choice(stops), sense) for _ in range(60)]
    letters = "".join(rng.choice([gene, reverse(gene)]) + "".join(rng.choices("AATTCG", k=40)) for gene in genes)
    (folder / "g.fa").write_text(f">c\n{letters}\n")
    (cache := GenomeCache(folder / "cache")).add("g", folder / "g.fa")
    return cache


def genome_in(cache):
    return read_genome("g", cache.fasta("g"), cache.genes("g"))


def annotate_as_2_0_0(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(annotation, "seem_cut_at_tga", lambda *_: False)
        cache.annotate("g")


@pytest.mark.parametrize(("code", "tried"), [(11, [11]), (4, [11, 4])])
def test_code_4_is_tried_only_where_genes_seem_cut(tmp_path, monkeypatch, code, tried):
    cache, trained, train = made_genome(tmp_path, code), [], annotation._trained
    monkeypatch.setattr(annotation, "_trained", lambda letters, code: trained.append(code) or train(letters, code))
    cache.annotate("g")
    genome = genome_in(cache)
    assert trained == tried and cache.is_ready("g")
    assert 58 <= len(genome.genes) <= 62
    assert {gene.code for gene in completed(genome.genes.details, genome.reference)} == {code}


def test_code_11_is_kept_if_4_gains_little(tmp_path, monkeypatch):
    monkeypatch.setattr(annotation, "seem_cut_at_tga", lambda *_: True)
    (cache := made_genome(tmp_path, 11)).annotate("g")
    assert {gene.code for gene in genome_in(cache).genes.details} == {11}
    assert not annotation.needs_other_code(cache.fasta("g"), cache.genes("g"))


def test_mycoplasma_genitalium_has_whole_genes(shared, tmp_path):
    with zipfile.ZipFile(shared / "data/ncbi_datasets/genomes_2025.zip") as archive:
        fasta = archive.extract(next(name for name in archive.namelist() if "GCF_000027325.1_" in name), tmp_path)
    headers = [line for line in annotation.call_genes(tmp_path / fasta).splitlines() if line.startswith(b">")]
    assert len(headers) == 527 and all(header.endswith(b";transl_table=4") for header in headers)


@pytest.mark.parametrize("ours", [True, False])
def test_fragments_in_an_old_cache_are_called_again_unless_the_file_is_the_users(tmp_path, monkeypatch, ours):
    annotate_as_2_0_0(cache := made_genome(tmp_path, 4), monkeypatch)
    assert len(genome_in(cache).genes) > 90
    if not ours:
        shutil.rmtree(cache.folder / "checksums")
    assert cache.is_ready("g") != ours
    cache.annotate("g")
    genes = len(genome_in(cache).genes)
    assert (genes <= 62) == ours and cache.is_ready("g")
    assert len(cache.gene_ranges("g").read_text().splitlines()) == genes


@pytest.mark.parametrize("code", [11, 4])
def test_genes_stored_as_bare_ranges_get_their_strands_and_code(tmp_path, code):
    (cache := made_genome(tmp_path, code)).annotate("g")
    genome, study = genome_in(cache), Cohort(tmp_path)
    bare = replace(genome, genes=Genes.from_ranges(gene[:4] for gene in genome.genes.details))
    assert bare.genes.id == genome.genes.id
    commit_profiles(study.project, [study.profile("A", (bare, make_counts(bare, 0)))])
    expected = [gene._replace(code=code) for gene in genome.genes.details]
    assert {gene.strand for gene in expected} == {1, -1}
    assert ProjectGenes(study.project).of("g") == expected
    shutil.rmtree(cache.folder)
    assert ProjectGenes(study.project).of("g") == expected
    assert not study.project.store.gene_details(genome.genes.id)


def test_a_range_that_reads_alike_on_both_strands_has_none(tmp_path):
    (tmp_path / "g.fa").write_text(">c\nGCCGGCGCCGGC\n")
    (gene,) = completed([Gene("c_1", "c", 1, 12)], read_genome("g", tmp_path / "g.fa").reference)
    assert gene.strand == 0


def test_details_that_do_not_match_their_digest_are_damage(tmp_path):
    (cache := made_genome(tmp_path, 11)).annotate("g")
    genome, kept = genome_in(cache), store.Store(tmp_path / "store")
    kept.add_genome(genome)
    assert kept.gene_details(genome.genes.id) == list(genome.genes.details)
    with store._reading(path := kept.path("genes", genome.genes.id)) as row:
        store._write(path, [row | {"details": row["details"].replace("[-1,", "[1,", 1)}], "zstd")
    with pytest.raises(DamagedFileError):
        kept.check("genes", genome.genes.id)
