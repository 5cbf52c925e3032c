"""The report of a project that holds one species on several genomes."""

from mags import CARRIES, MAGS, project

from metatrawl import ReportSettings, StrainSettings, write_report


def test_a_withheld_rate_shows_its_bounds(page, tmp_path):
    db = project(tmp_path, {name: [MAGS[own].mapped(own)] for name, own in CARRIES.items()})
    page.open(write_report(db, settings=ReportSettings(StrainSettings(method="popani"))).page)
    page.go("Sharing")
    cells = page.texts("td")
    assert "67% to 100% (2 of 2, and 1 unresolved)" in cells
    assert {"bin_a", "bin_b", "bin_c", "bin_d"} <= set(cells)
