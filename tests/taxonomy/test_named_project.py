"""Names and presence in a project's queries, tables and report."""

import hmp
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from cohorts import Cohort, make_genome
from made_reads import Lab, random_dna
from standin import StandIn

from metatrawl import open_comparison, open_database
from metatrawl.archives.ncbi import _checked_assembly
from metatrawl.cli.names import names as names_command
from metatrawl.config.workflow import load_config
from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import Organism
from metatrawl.genomes.species_table import Match, editing_species
from metatrawl.profile.stages import prepare_fixed_reference
from metatrawl.profile.summary import summarise
from metatrawl.project.catalog import Project, remember
from metatrawl.project.names import add_taxonomy, name_genomes, read_taxa
from metatrawl.project.profiles import commit_profiles
from metatrawl.reads.sources import ReadFiles
from metatrawl.report.folder import ReportFolder
from metatrawl.report.sync import write_report
from metatrawl.settings.counting import ErrorModel
from metatrawl.strains.outputs import open_outputs
from metatrawl.strains.settings import StrainSettings
from metatrawl.taxonomy.matching import match_tables
from metatrawl.taxonomy.naming import Taxon

FRAGILIS = "d__Bacteria;g__Bacteroides;s__Bacteroides fragilis"


def table(folder, **lineages):
    rows = "".join(f"{genome}\t{lineage}\n" for genome, lineage in lineages.items())
    (path := folder / "summary.tsv").write_text(f"user_genome\tclassification\n{rows}")
    return path


def test_new_names_reach_every_output(tmp_path):
    cohort = Cohort(tmp_path)
    genomes = [make_genome(f"bin{number}", [20_000], seed=number) for number in (1, 2, 3)]
    for sample in "ab":
        cohort.add(sample, *((g, 9 * np.eye(5, 4, dtype=np.uint32)[g.reference.bases]) for g in genomes))
    cohort.build()
    cohort.compare()

    def write_all():
        open_outputs(cohort.db, None, tmp_path / "strains", StrainSettings(method="popani")).update()
        return write_report(cohort.db, tmp_path / "report")

    write_all()
    with pytest.raises(InputError, match="matches no genome"):
        add_taxonomy(cohort.project, [table(tmp_path, other=FRAGILIS)])
    # The cache's names leave the catalog as it is, so only they can outdate the outputs.
    given = table(tmp_path, bin1=FRAGILIS, bin2=FRAGILIS, bin3="d__Bacteria;g__=Evil;s__")
    match_tables([given], dict.fromkeys(genome.name for genome in genomes)).store(tmp_path / "cache")
    report = write_all()

    expected = {"bin1": "Bacteroides fragilis", "bin2": "Bacteroides fragilis", "bin3": "'=Evil sp."}
    for name in "pairs", "clusters", "genomes", "thresholds", "distributions":
        assert dict(pl.read_csv(tmp_path / "strains" / f"{name}.csv")["genome", "name"].rows()) == expected, name
    for name in "sample_strains", "left_out":
        assert pl.read_csv(tmp_path / "strains" / f"{name}.csv").columns[-1] == "name"
    shown = ReportFolder(tmp_path / "report").data().read("study")["genomes"]["name"]
    assert shown == ["Bacteroides fragilis (bin1)", "Bacteroides fragilis (bin2)", "=Evil sp."]
    assert any("Bacteroides fragilis (bin1) in 1 pair" in text for text in report.findings["text"])
    assert not write_all().written

    db = open_database(cohort.db)
    assert db.genomes("fragilis").collect()["genome"].to_list() == ["bin1", "bin2"]
    stats = db.genome("bin1").genome_stats().collect()
    assert set(stats["genome_taxonomy", "name", "presence"].rows()) == {(FRAGILIS, "Bacteroides fragilis", "present")}
    assert open_comparison(tmp_path / "c").genomes().collect()["name"][0] == "Bacteroides fragilis"

    corrected = table(tmp_path, bin1=FRAGILIS.replace("fragilis", "ovatus"))
    run = CliRunner().invoke
    assert "named=1" in run(names_command, ["add", "--db", cohort.db, "--taxonomy", corrected]).output
    assert "Bacteroides ovatus" in run(names_command, ["list", "--db", cohort.db]).output


def test_the_order_of_sources(tmp_path):
    project, cache, genome = Project.create(tmp_path / "p.duckdb"), GenomeCache(tmp_path / "cache"), "GCF_000000001.1"
    with StandIn(tmp_path) as archive, pytest.MonkeyPatch.context() as patch:
        archive.add_genome(genome, b">c\nACGT\n", organism={"taxId": 817, "organismName": "B. fragilis 638R"})
        for name, value in archive.environment.items():
            patch.setenv(name, value)
        cache.fetch([genome], load_config(None).archives)
    assert read_taxa(project, [genome]) == {genome: Taxon(817, "B. fragilis 638R")}
    with project.write() as connection:
        name_genomes(connection, {genome: Organism(818, "Ensembl's")})
    assert read_taxa(project, [genome]) == {genome: Taxon(818, "Ensembl's")}
    add_taxonomy(project, [table(tmp_path, **{f"{genome}_genomic": FRAGILIS})])
    assert read_taxa(project, [genome]) == {genome: Taxon(818, "Bacteroides fragilis", FRAGILIS)}


def test_a_real_download_has_its_organism(shared):
    package = shared / "data" / "ncbi_datasets" / "genomes_2025.zip"
    with package.open("rb") as file:
        assembly = _checked_assembly(file, "GCF_000027325.1")
    assert (assembly.taxon_id, assembly.organism_name) == (243273, "Mycoplasmoides genitalium G37")


def test_a_representative_takes_a_members_name_but_a_fixed_reference_does_not(tmp_path):
    project, cache = Project.create(tmp_path / "p.duckdb"), GenomeCache(tmp_path / "cache")
    genus = "d__Bacteria;g__Bacteroides;s__"
    given = table(tmp_path, best="Unclassified", a=genus, b=genus, c=FRAGILIS)
    match_tables([given], dict.fromkeys(["best", *"abc"])).store(cache.folder)
    with editing_species(cache) as species:
        species.grouping().members = dict.fromkeys(["best", *"abc"], Match("best"))
    taxa = read_taxa(project, ["best", "a", "alone"])
    assert [taxon.name for taxon in taxa.values()] == ["Bacteroides fragilis", "Bacteroides sp.", None]
    with project.write() as connection:
        remember(connection, {"reference_genome": "r.fna", "reference_stb": "r.stb"})
    assert read_taxa(project, ["c"]) == {"c": Taxon()}


def presence(lab, reference, files):
    project = Project.create(lab.folder / "p.duckdb")
    commit_profiles(project, [summarise(lab.profile(reference, files).counted, ErrorModel(), 1)])
    db = open_database(project.path)
    return dict(db.sample("sample").genome_stats().collect()["genome", "presence"].rows())


def test_presence_needs_reads_that_are_spread(tmp_path):
    lab, rng = Lab(tmp_path), np.random.default_rng(3)
    # Each genome's reads, and the bases in which they lie.
    cases = {"deep": (2000, 100_000), "thin": (80, 100_000), "few": (20, 100_000), "few_piled": (40, 300)}
    cases |= {"piled": (2000, 5000), "one_part": (80, 15_000), "one_contig": (80, 15_000)}
    sequences = {name: random_dna(rng, 100_000) for name in cases}
    starts = {name: rng.integers(span - 100, size=reads) for name, (reads, span) in cases.items()}
    reads = [sequences[name][at : at + 100] for name in cases for at in starts[name]]
    contigs = {"a": sequences["one_contig"][:15_000], "b": sequences["one_contig"][15_000:]}
    found = presence(lab, lab.reference(**sequences | {"one_contig": contigs}), lab.files(singles=reads))
    assert found == dict.fromkeys(cases, "insufficient") | {"deep": "present", "thin": "present", "piled": "absent"}


@pytest.mark.parametrize(
    ("sample", "call"), [("hmp0041", "present"), ("hmp0062", "absent"), ("hmp0074", "insufficient")]
)
def test_presence_in_real_reads(shared, tmp_path, sample, call):
    lab, (first, second, orphans) = Lab(tmp_path), hmp.read_files(shared, sample)
    reference = prepare_fixed_reference(lab.store, *hmp.reference(shared).values(), None)
    assert list(presence(lab, reference, ReadFiles(((first, second),), (orphans,))).values()) == [call]
