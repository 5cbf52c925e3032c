"""DuckDB checks each block against its checksum when it reads it, so to check a database is to read all of it."""

from metatrawl.project.catalog import Connection

_HERE = "database_name = current_database()"
# DuckDB uses an index only for few rows.
_KEYS_AT_ONCE = 1000


def tables_of(connection: Connection) -> list[str]:
    return [
        table for (table,) in connection.execute(f"SELECT table_name FROM duckdb_tables() WHERE {_HERE}").fetchall()
    ]


def read_table(connection: Connection, table: str) -> None:
    connection.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {_quoted(table)}").fetchall()


def read_all(connection: Connection) -> None:
    for table in tables_of(connection):
        read_table(connection, table)
    indexed = f"FROM duckdb_constraints() WHERE {_HERE} AND constraint_type = 'PRIMARY KEY'"
    for table, column in connection.execute(f"SELECT table_name, constraint_column_names[1] {indexed}").fetchall():
        _read_index(connection, _quoted(table), _quoted(column))


def _read_index(connection: Connection, table: str, column: str) -> None:
    keys = [key for (key,) in connection.execute(f"SELECT {column} FROM {table}").fetchall()]
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[start : start + _KEYS_AT_ONCE]
        connection.execute(f"SELECT count(*) FROM {table} WHERE {column} IN ({', '.join('?' * len(some))})", some)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
