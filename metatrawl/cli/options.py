"""Options that several commands share, and the flags that are made from the declarations of settings."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from metatrawl.settings.declaration import Setting, declared
from metatrawl.settings.no_effect import NO_EFFECT
from metatrawl.settings.run import RunTotals

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

ANY_FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
_PATHS = {
    "file": ANY_FILE,
    "existing file": EXISTING_FILE,
    "folder": FOLDER,
    "file or folder": click.Path(path_type=Path),
}

db = click.option("--db", type=ANY_FILE, required=True, envvar="METATRAWL_DB", help="The project database.")
workflow_config = click.option("--workflow-config", type=EXISTING_FILE, help="Settings in a TOML or JSON file.")
include_held = click.option("--include-held", is_flag=True, help="Profile amplicon and RNA runs too.")
group_by = click.option("--group-by", metavar="COLUMN", help="Make one sample of the runs that share this column.")
replace = click.option("--replace", is_flag=True, help="Drop the reads that a known sample has, and use these alone.")
input_table = partial(click.option, "--input-file", type=EXISTING_FILE, required=True)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, in the order of the help."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(setting: Setting, default: object = None) -> Decorator:
    """A setting's flag. The command gets its checked value under the setting's name, or None if it was not given."""

    def checked(_: click.Context, __: click.Parameter, value: Any) -> Any:
        return None if value == () else setting.checked(value)

    kind: dict[str, Any] = {"is_flag": True} if bool in setting.types else {"type": _type_of(setting)}
    kind |= {"multiple": True} if setting.takes_several else {"default": default}
    return click.option(
        setting.flag_name, setting.name, metavar=setting.metavar, callback=checked, help=_help_of(setting), **kind
    )


def flags_of(group: type, *names: str, without: Collection[str] = ()) -> Decorator:
    """The flags of a group's settings: of the named ones, or else of all that have a flag."""
    settings = [declared(group)[name] for name in names or declared(group) if name not in without]
    return together(*(flag(setting) for setting in settings if setting.flag_name))


def values_of(group: type, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are settings of the group."""
    return {name: flags[name] for name in declared(group) if name in flags}


def no_effect_flags(*tables: str) -> Decorator:
    """Upstream's flags that go with these tables of the config. The command never sees their values."""
    option = partial(click.option, expose_value=False, help="Accepted for upstream's sake; no effect.")
    return together(
        *(
            option(entry.flag, is_flag=entry.key is None, type=click.Choice(entry.choices) if entry.choices else None)
            for entry in NO_EFFECT
            if entry.table in tables and entry.flag
        )
    )


def _type_of(setting: Setting) -> click.ParamType | type:
    if setting.path:
        return _PATHS[setting.path]
    if setting.choices:
        return click.Choice(setting.choices, case_sensitive=False)
    return next((kind for kind in (int, float) if kind in setting.types), str)


def _help_of(setting: Setting) -> str:
    notes = [f"default: {setting.shown_default}"] if setting.shown_default else []
    notes += [str(setting.range)] if setting.range else []
    repeated = " Can be repeated." if setting.takes_several else ""
    return setting.help + repeated + (f" [{'; '.join(notes)}]" if notes else "")


threads = flags_of(RunTotals, "threads")
