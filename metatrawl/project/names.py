"""The taxa and names of a project's genomes."""

import json
from collections.abc import Mapping

from metatrawl.genomes.names import Organism
from metatrawl.project.catalog import Connection


def genome_names(connection: Connection) -> dict[str, str]:
    """The name of each genome that has one."""
    return dict(connection.execute("SELECT genome, name FROM genome_names WHERE name IS NOT NULL").fetchall())


def read_organisms(connection: Connection) -> dict[str, Organism]:
    rows = connection.execute("SELECT genome, taxon_id, name FROM genome_names").fetchall()
    return {genome: Organism(*described) for genome, *described in rows}


def name_genomes(connection: Connection, organisms: Mapping[str, Organism]) -> None:
    rows = [{"genome": genome, **vars(organism)} for genome, organism in organisms.items()]
    shape = '[{"genome": "VARCHAR", "taxon_id": "BIGINT", "name": "VARCHAR"}]'
    connection.execute(
        f"INSERT OR REPLACE INTO genome_names SELECT unnest(from_json(?, '{shape}'), recursive := true)",
        [json.dumps(rows)],
    )
