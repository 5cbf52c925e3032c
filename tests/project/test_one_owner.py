"""SQL on the catalog's tables is written only in metatrawl/project/."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OWNER = ROOT / "metatrawl" / "project"
TABLES = {name for file in OWNER.glob("schema/*.sql") for name in re.findall(r"CREATE TABLE (\w+)", file.read_text())}
_CLAUSE = r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE)\s+(?:\w+\.)?\"?"
NAMES_A_TABLE = re.compile(rf"{_CLAUSE}(?:{'|'.join(TABLES)})\b")
FILLS_IN_A_TABLE = re.compile(rf"{_CLAUSE}$")

# These fill in the names of tables of comparisons, of Ensembl and of upstream, some of which are like ours.
ON_OTHER_DATABASES = ("metatrawl/compare/", "metatrawl/ensembl/", "metatrawl/interchange/upstream.py")
ONLY_READS_EVERY_BLOCK = "metatrawl/verify/databases.py"


def is_catalog_sql(node):
    """A text that names one of the tables, or leaves the table to be filled in; or a use of the shared pieces."""
    match node:
        case ast.Constant(str(text)):
            return NAMES_A_TABLE.search(text) or FILLS_IN_A_TABLE.search(text)
        case ast.Call(ast.Attribute(attr="table" | "insert_into"), [ast.Constant(name)]):
            return name in TABLES
        case ast.ImportFrom(module):
            return module == "metatrawl.project.sql"


def lines_with_catalog_sql(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if is_catalog_sql(node)]


def test_only_the_owner_has_sql_on_the_catalog():
    files = [
        file for folder in ("metatrawl", "flows", "tasks", "deployments") for file in (ROOT / folder).rglob("*.py")
    ]
    others = {file.relative_to(ROOT).as_posix(): file for file in files if not file.is_relative_to(OWNER)}
    found = [
        f"{name}:{line}"
        for name, file in others.items()
        if not name.startswith((*ON_OTHER_DATABASES, ONLY_READS_EVERY_BLOCK))
        for line in lines_with_catalog_sql(file.read_text())
    ]
    assert not found, "make these queries functions in metatrawl/project/"


@pytest.mark.parametrize(
    "source",
    [
        'connection.execute("SELECT status FROM sra_runs")',
        'query = f"""SELECT {columns} FROM pairs\n JOIN old.samples USING (sample_id)"""',
        'connection.execute(f"DELETE FROM {table}")',
        'connection.table("genome_stats")',
        "from metatrawl.project.sql import NAMES",
    ],
)
def test_such_sql_is_found(source):
    assert lines_with_catalog_sql(source)
