"""All the answers at once: calls, sharing, calibration and checks."""

from pathlib import Path

from metatrawl.log import step
from metatrawl.strains.outputs import Outputs
from metatrawl.strains.settings import StrainSettings
from metatrawl.strains.study import open_strains


def sync_strains(db: Path, compare_dir: Path | None, output_dir: Path | None, settings: StrainSettings) -> Path:
    """Bring a folder of results in line with the project, and return it."""
    study = open_strains(db, compare_dir, settings)
    folder = output_dir or study.project.locate("strains")
    with step("strains", output=folder) as details:
        Outputs(study, folder).update()
        details |= {"genomes": len(study.genome_names), "left_out": len(study.left_out)}
    return folder
