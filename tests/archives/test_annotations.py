"""Genes from GFF3 and GenBank files."""

import gzip
import os
import subprocess

import pyarrow as pa
import pytest
from cohorts import Cohort, make_counts
from made_annotations import CODING_LETTERS, GENES, LONG_NAME, SCAFFOLDS, fasta, genbank, gff, reverse

from metatrawl import open_comparison, open_database
from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.many import join_files
from metatrawl.genomes.parsing import fasta_records, read_genome, read_genomes
from metatrawl.genomes.reference import decode_bases
from metatrawl.project.profiles import commit_profiles
from metatrawl.species.adding import add_genomes, find_genomes

RENAMED = {"chr": "contig_1", "plasmid": "contig_2"}
SWAPPED = {"chr": "plasmid", "plasmid": "chr"}
DATASETS = "data/GCF_000000001.1"


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder


def add(tmp_path, files, given=(".",), **options):
    cache, folder = GenomeCache(tmp_path / "cache"), write(tmp_path / "in", files)
    add_genomes(cache, find_genomes(cache, [folder / name for name in given], **options))
    return cache


def cached(cache, name="g"):
    return read_genome(name, cache.fasta(name), cache.genes(name))


@pytest.mark.parametrize(
    "files",
    [
        {"g.gff.gz": gff()},
        {"g.gff": "\ufeff" + gff().replace("\n", "\r\n")},
        {"g.gff": gff().removeprefix("##gff-version 3\n").replace("##FASTA\n", "")},
        {"g.gbk": genbank()},
        {"g.gbff.gz": genbank(ncbi=True).replace("\n", "\r\n"), "g.gff.gz": gff(sequence=False, ncbi=True)},
        {"g.fna": fasta(), "g.fsa": fasta(), "g.gff": gff(), "g.gbk": genbank(), "g.faa": ">p\nMKL\n"},
        {"g.fa": fasta(), "g.gff3": gff(RENAMED), "rrna.gff": gff(sequence=False)},
        {"g.fa": fasta(), "g.gff3": gff(SWAPPED)},
        {"g.fa": fasta(), "g.gff3": gff(SWAPPED, sequence=False)},
        {"g.fa.gz": fasta(), "g.gbk": genbank({"chr": LONG_NAME})},
        {
            f"{DATASETS}/GCF_000000001.1_ASM1v1_genomic.fna": fasta(),
            f"{DATASETS}/genomic.gff": gff(sequence=False, ncbi=True),
            f"{DATASETS}/cds_from_genomic.fna": ">cds\nATGTAA\n",
        },
        {f"{DATASETS}/genomic.gbff": genbank(ncbi=True)},
    ],
)
def test_each_dialect_gives_the_same_genome(tmp_path, files):
    cache = add(tmp_path, files)
    name = "GCF_000000001.1" if DATASETS in next(iter(files)) else "g"
    assert cache.genomes() == [name]
    assert {header: letters.decode() for header, letters in fasta_records(cache.fasta(name))} == SCAFFOLDS
    assert list(cached(cache, name).genes.details) == GENES


def test_a_genes_cells_and_its_record_read_its_codons(tmp_path):
    cache = add(tmp_path, {"g.gff": gff(ncbi=True)})
    genome, records = cached(cache), {head.split()[0]: text.decode() for head, text in fasta_records(cache.genes("g"))}
    for gene in (gene for gene in genome.genes.details if gene.kind == "CDS"):
        letters = decode_bases(genome.reference.bases[gene.cells(genome.reference)]).decode()
        letters = letters if gene.strand > 0 else reverse(letters[::-1])
        assert letters == CODING_LETTERS[gene.name] == records[gene.name]


def test_a_name_that_runs_into_its_length_is_taken_apart(tmp_path):
    assert f"{LONG_NAME}9000 bp" in (text := genbank({"chr": LONG_NAME}))
    assert cached(add(tmp_path, {"g.gbk": text})).reference.scaffolds == (LONG_NAME, "plasmid")


def test_prodigals_gff_gives_the_genes_that_we_call_and_its_own_format_is_passed_over(tmp_path, program):
    folder, found = write(tmp_path / "in", {"g.fa": fasta()}), []
    for kind in "gbk", "gff":
        command = [program("prodigal"), "-q", "-p", "meta", "-i", "g.fa", "-f", kind, "-o", f"g.{kind}"]
        subprocess.run(command, check=True, cwd=folder)
        found.append((cached(cache := add(tmp_path, {})).genes.details, b";kind=CDS" in cache.genes("g").read_bytes()))
    (called, was_read), (given, is_read) = found
    assert called == given != () and is_read and not was_read


def test_files_named_one_by_one_are_one_genome(tmp_path):
    files = {"g.fna": fasta(), "g.gff": gff(), "g.gbk": genbank()}
    assert add(tmp_path, files, given=files).genomes() == ["g"]


def test_names_that_repeat_or_lack_and_features_with_nothing_inside(tmp_path):
    rows = [
        "chr\t.\tCDS\t401\t1000\t.\t-\t0\tID=a;locus_tag=same tag",
        "chr\t.\tCDS\t401\t1000\t.\t-\t0\tID=a;locus_tag=same tag",
        "chr\t.\tpseudogene\t2001\t2500\t.\t+\t.\tID=p;locus_tag=lone",
        "chr\t.\trepeat_region\t2601\t2700\t.\t?\t.\tID=r",
        "chr\t.\ttmRNA\t8900\t9070\t.\t+\t.\t.",
        "plasmid\t.\tCDS\t501\t1100\t.\t+\t0\tID=a;locus_tag=same tag",
    ]
    genes = cached(add(tmp_path, {"g.fa": fasta(), "g.gff": "\n".join(rows)})).genes.details
    assert [(gene.name, gene.kind, gene.last) for gene in genes] == [
        ("same_tag", "CDS", 1000),
        ("lone", "pseudogene", 2500),
        ("chr_3", "tmRNA", 9000),
        ("same_tag_2", "CDS", 1100),
    ]


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"g.gff": gff(sequence=False)}, "g.gff holds no sequence"),
        ({"g.gbk": genbank()[:-500]}, "g.gbk is cut short"),
        ({"g.gff": gff()[:-200]}, "g.gff is cut short: plasmid has 2,301 of its 2,500"),
        ({"g.gbk": genbank().replace(" 9000 bp", " 9001 bp")}, "9,000 bases, but its LOCUS line says 9001"),
        ({"g.gbk": genbank().replace("2001..2500", "(?")}, "g.gbk: .* GenBank's format"),
        ({"g.gff": gff().replace("\t401\t", " 401 ")}, "g.gff, line 5: GFF3 has nine columns"),
        ({"g.gff": gff().replace("\t-\t0", "\t.\t0")}, "line 5: a CDS needs the strand"),
        ({"g.gff": gff().replace("\t1100\t", "\t9900\t")}, r"\(501 to 9900\) does not lie within a scaffold plasmid"),
        ({"g.fa": fasta({"chr": SCAFFOLDS["chr"]}), "g.gff": gff()}, "no scaffold named plasmid or with its bases"),
        ({"g.fa": fasta().replace(">chr\n", ">chr\nA"), "g.gff": gff(sequence=False)}, "9,000 bases in the annotation"),
        ({"g.fa": fasta().replace("ACGT", "ACGA", 1), "g.gbk": genbank()}, "chr has other bases in the annotation"),
        (
            {"g.fa": fasta(SCAFFOLDS | {"chr": SCAFFOLDS["chr"][1:] + "A"}), "g.gff": gff(sequence=False)},
            "g.gff does not fit the sequence in .*g.fa: .* have a stop codon inside",
        ),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_added(tmp_path, files, error):
    with pytest.raises(InputError, match=error):
        add(tmp_path, {"a.gff": gff(), **files} if "g.fa" not in files else files)
    assert not (tmp_path / "cache").exists()


def test_an_annotation_that_comes_later_replaces_called_genes_but_not_the_users(tmp_path):
    cache = add(tmp_path, {"g.fa": fasta(), "g.gff": gff(genes=[gene for gene in GENES if gene.kind == "tRNA"])})
    assert cached(cache).genes.names[0] == "chr_1"
    assert list(cached(add(tmp_path, {"g.gff": gff()})).genes.details) == GENES
    assert cache.gene_ranges("g").read_text().startswith("TAG_00001\tchr\t1\t302\n")
    cache.genes("g").unlink()
    cache.annotate("g")
    assert list(cached(cache).genes.details) == GENES

    (cache.folder / "checksums/g.json").unlink()
    cache.genes("g").write_text(own := ">chr_1 # 1 # 9 # 1\nATG\n")
    assert add(tmp_path, {"g.gff": gff()}).genes("g").read_text() == own
    assert list(cached(add(tmp_path, {"g.gff": gff()}, replace=True)).genes.details) == GENES


@pytest.mark.parametrize(
    ("sequence", "genes"),
    [
        (fasta(), gff(RENAMED)),
        (fasta(), gff(sequence=False, ncbi=True)),
        (fasta(), genbank()),
        (gff(), None),
        (genbank(), None),
    ],
    ids=["renamed", "ncbi", "genbank", "gff alone", "genbank alone"],
)
def test_a_fixed_reference_of_joined_files(tmp_path, sequence, genes):
    """Both genomes have the same names for their scaffolds."""
    stb = "".join(f"{scaffold}\t{genome}\n" for genome in "ab" for scaffold in SCAFFOLDS)
    write(tmp_path, {"ref": sequence * 2, "stb": stb, "genes.gz": (genes or "") * 2})
    genomes, _ = read_genomes(tmp_path / "ref", tmp_path / "stb", genes and tmp_path / "genes.gz")
    assert [list(genome.genes.details) for genome in genomes] == [GENES, GENES]


def test_the_caches_joined_files_are_a_fixed_reference(tmp_path):
    add(tmp_path, {"a.gff": gff()})
    cache = add(tmp_path, {"b.gbk": genbank()}, ["b.gbk"], name="b")
    cache.annotate("a"), cache.annotate("b")
    files = join_files(cache, ["a", "b"], ["reference_fasta", "stb_file", "gene_fasta"], tmp_path / "out")
    assert [list(genome.genes.details) for genome in read_genomes(*files.values())[0]] == [GENES, GENES]


@pytest.mark.filterwarnings("error::UserWarning")
def test_products_reach_the_tables_and_follow_the_annotation(tmp_path):
    study = Cohort(tmp_path)
    genome = cached(cache := add(tmp_path, {"g.gff": gff()}))
    stats = pa.table({"genome": ["g"] * len(GENES), "gene": genome.genes.names})
    profiles = [study.profile(name, (genome, make_counts(genome, seed))) for seed, name in enumerate("AB")]
    commit_profiles(study.project, [type(profile)(**vars(profile) | {"gene_stats": stats}) for profile in profiles])
    study.build()
    study.compare()
    db, products = open_database(study.db), {gene.name: gene.product for gene in GENES}
    for query in db.sample("A").gene_stats, open_comparison(tmp_path / "c").genes:
        assert dict(query(functions=True).collect().select("gene", "product").rows()) == products
    rows = db.genes("g").collect().rows()
    assert [row[1:-1] for row in rows] == [gene[:-1] for gene in GENES] and "2301..2500,1..400" in rows[-2]

    add(tmp_path, {"g.gff": gff().replace("RepA", "replicase")})
    os.utime(study.project.store.path("genes", genome.genes.id), (1, 1))
    assert cached(cache).genes.id == genome.genes.id
    assert db.genes().collect()["product"][-1] == "replicase"
    study.project.store.add_genome(cached(cache))
    cache.genes("g").unlink()
    assert db.genes().collect()["product"][-1] == "replicase"
