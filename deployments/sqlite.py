"""Prefect's server on SQLite, made safe for subflows that start together."""

from contextlib import closing
from pathlib import Path
from typing import Any

from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config


class _WriteLockFirst(AioSqliteConfiguration):
    """SQLite fails a transaction that reads and then writes while another writes; subflows would get HTTP 503."""

    def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
        return super().begin_transaction(session, with_for_update=True)

    def setup_sqlite(self, conn: Any, record: Any) -> None:
        """Prefect gives each of up to 15 connections a cache of 80 MB, which fills as the history grows."""
        super().setup_sqlite(conn, record)
        with closing(conn.cursor()) as cursor:
            cursor.execute("PRAGMA cache_size = -2000")


def use_database(path: Path) -> None:
    set_database_config(_WriteLockFirst(connection_url=f"sqlite+aiosqlite:///{path}"))
