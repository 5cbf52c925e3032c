"""Running `variants export` on a made cohort, and reading its FASTA files."""

from click.testing import CliRunner

from metatrawl.cli.variants import variants
from metatrawl.project.profiles import Provenance
from metatrawl.settings.counting import ErrorModel

RAW = Provenance("triage", {}, "raw", ErrorModel())


def export(cohort, kind, *flags, folder="out"):
    arguments = ["export", f"--db={cohort.db}", f"--format={kind}", f"--output-dir={cohort.folder / folder}"]
    done = CliRunner().invoke(variants, [*arguments, *flags], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return cohort.folder / folder


def read_fasta(path):
    return {(lines := record.splitlines())[0]: "".join(lines[1:]) for record in path.read_text().split(">")[1:]}
