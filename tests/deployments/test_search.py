"""The strains-search deployment on a real Prefect server."""

import numpy as np
import polars as pl
from cohorts import Cohort
from made_strains import made_reference, mutated, sequenced

from metatrawl.genomes.reference import Genome, decode_bases


def test_the_form_takes_paths_from_the_projects_folder(served, tmp_path):
    genome, rng, cohort = Genome("g", made_reference(60_000)), np.random.default_rng(0), Cohort(tmp_path)
    for name in ("other", "carrier"):
        bases = mutated(genome.reference.bases, 5000, rng)
        cohort.add(name, (genome, sequenced(genome.reference, [(bases, 15)], rng, error=0).dense()))
    (tmp_path / "isolate.fna").write_bytes(b">contig\n" + decode_bases(bases) + b"\n")
    form = {"db": str(cohort.db), "queries": ["isolate.fna"], "output_file": "found.csv"}
    start = f"/deployments/{served.deployment('strains-search')['id']}/create_flow_run"
    assert served.ended(served.api.post(start, json={"parameters": form}).json()["id"])["type"] == "COMPLETED"
    found = pl.read_csv(tmp_path / "found.csv").select("sample_id", "verdict")
    assert found.rows() == [("carrier", "same"), ("other", "different")]
