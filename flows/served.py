"""`@flow` for this package: Prefect's own, but never run on its ephemeral server, which has no password."""

import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from metatrawl.flows.server import prefect_server
from metatrawl.log import logger

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class ServedFlow(Flow[Parameters, Result]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with prefect_server():
            return super().__call__(*args, **kwargs)

    def with_options(self, **options: Any) -> "ServedFlow[Parameters, Result]":
        copy: Any = super().with_options(**options)
        copy.__class__ = ServedFlow  # Prefect copies into its own class
        return copy


def flow(**options: Any) -> Callable[[Callable[Parameters, Result]], ServedFlow[Parameters, Result]]:
    return lambda function: ServedFlow(function, persist_result=False, **options)


def _show_lines_in_prefect() -> None:
    handler = APILogHandler()
    handler.addFilter(lambda record: FlowRunContext.get() is not None)
    logger.addHandler(handler)
    logger.setLevel(logger.level or logging.INFO)


_show_lines_in_prefect()
