"""Folders that are read-only or gone. The commands run without root's powers."""

import shutil
from contextlib import contextmanager

import pytest
from faults.study import BUILD, COMPARE, DB, SYNC, results

STORE = f"{DB}.store"


@contextmanager
def read_only(folder):
    folder.mkdir(exist_ok=True)
    modes = {path: path.stat().st_mode for path in (folder, *folder.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        *(("sync-profile", folder) for folder in (".", STORE, "cache", "scratch")),
        *(("sync-build-again", folder) for folder in (STORE, "matrices")),
        ("sync-compare", "compares"),
        ("sync-compare-again", "compares"),
        ("strains-call", "strains"),
        ("report", "report"),
        ("profiles-add", "."),
        ("migrate", "."),
    ],
)
def test_a_read_only_folder_is_named(harness, study, recovers, name, folder):
    harness.reset((step := study.steps[name]).before)
    with read_only(harness.folder / folder):
        said = harness.run(step.line).check(1).err
    assert "Permission denied" in said and folder.strip(".") in said and "damaged" not in said
    recovers(step)


def test_a_read_only_project_can_be_read_and_verified(harness, study):
    harness.reset(study.end)
    with read_only(harness.folder):
        for line in ("status", "verify", SYNC, BUILD, f"strains call --output-dir {harness.home}/strains"):
            harness.run(line).check(0)


def test_a_read_only_cache_serves_the_genomes_that_it_has(harness, study):
    harness.reset(study.end)
    harness.run("runs retry --include-complete b").check(0)
    with read_only(harness.folder / "cache"):
        assert "imported=1" in harness.run(SYNC).check(0).out


def test_missing_matrices_and_comparisons_are_made_again(harness, study):
    harness.reset((step := study.steps["strains-call"]).before)
    for folder, line in (("matrices", COMPARE), ("compares", step.line)):
        shutil.rmtree(harness.folder / folder)
        assert f"{folder} does not exist" in harness.run(line).check(1).err
    for line in ("verify", BUILD, COMPARE, step.line):
        harness.run(line).check(0)
    assert results(harness.folder) == step.results


@pytest.mark.parametrize("folder", ["inputs", "cache", f"{STORE}/profiles", f"{STORE}/references"])
def test_a_missing_folder_is_named_and_its_return_is_enough(harness, study, recovers, folder):
    harness.reset((step := study.steps["sync-build" if STORE in folder else "sync-profile"]).before)
    (harness.folder / folder).rename(away := harness.folder / "away")
    assert folder in harness.run(step.line).check(1).err
    shutil.copytree(away, harness.folder / folder, dirs_exist_ok=True)
    recovers(step)
