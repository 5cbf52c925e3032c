"""The one place that decides whether a command's work runs as a Prefect flow or as a direct call.

Prefect takes a second to import and a private server some more to start, so a command pays for them only when it must.
"""

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from metatrawl.cli.output import progress_bar
from metatrawl.errors import ServerError
from metatrawl.process.interrupts import stop_for

if TYPE_CHECKING:
    from metatrawl.log import Progress

Result = TypeVar("Result")
Display = Callable[[str], AbstractContextManager["Progress"]]
"""Shows the progress of work with this title, for as long as it is entered."""


@dataclass(frozen=True)
class FlowCall:
    """A flow in `metatrawl.flows`, as MODULE:NAME so that it need not be imported yet, and its arguments.

    `warm_up` is work of the flow's that can be done while a private server is still starting.
    """

    entry_point: str
    arguments: Mapping[str, Any]
    warm_up: Callable[[], None] = lambda: None


def dispatch(
    title: str,
    flow: FlowCall | None,
    direct: Callable[["Progress"], Result] | None = None,
    *,
    has_work: bool = True,
    work_needs_flow: bool = False,
    shown_by: Display = progress_bar,
) -> Result:
    """Do a command's work under a progress bar with this title, and return its result.

    The work runs as the `flow` if PREFECT_API_URL names a server to show it on. It also does so, on a private server,
    if it has no `direct` call or `work_needs_flow`. A command that is known to have no work never starts a flow.
    """
    from metatrawl.log import no_progress

    if direct and not has_work:
        return direct(no_progress)
    if direct and not (flow and (work_needs_flow or _server_is_named())):
        with shown_by(title) as progress:
            return direct(progress)
    assert flow, "a command needs a flow or a direct call"
    with _ready_to_run(flow, shown_by(title)) as function:
        return function(**flow.arguments)


def _server_is_named() -> bool:
    return bool(os.environ.get("PREFECT_API_URL"))


@contextmanager
def _ready_to_run(flow: FlowCall, display: AbstractContextManager["Progress"]) -> Iterator[Callable[..., Any]]:
    """Yield the flow, with a server to report to. A private server starts first, and loads while Prefect does."""
    from metatrawl.prefect_support import servers
    from metatrawl.sync.outcome import watched_by

    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # A site's server on SQLite answers 503 to subflows that start together, sometimes more than the usual five times.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "8")
    gc.disable()  # imports make many objects and no garbage; frozen, they are never walked again
    try:
        with ExitStack() as held:
            private = None if _server_is_named() else held.enter_context(servers.private_server())
            from metatrawl.prefect_support import client

            if private and not client.server_is_configured():
                held.enter_context(client.connected_privately(*private))
            else:
                held.close()  # a server that only a Prefect profile names is known only now
            module, name = flow.entry_point.split(":")
            function = getattr(import_module(f"metatrawl.flows.{module}"), name)
            flow.warm_up()
            gc.freeze()
            gc.enable()
            with (
                client.naming_server_failures(),
                client.watching_server(stop_for),
                display as progress,
                watched_by(progress),
            ):
                yield function
    except ServerError as error:
        stop_for(error)  # at an ordinary exit, Prefect would go on trying to deliver its logs
        raise
