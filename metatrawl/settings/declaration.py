"""How a setting is declared: once, as a field of a dataclass, with its default, its range and its help.

    @dataclass(frozen=True)
    class Criteria(SettingsGroup):
        min_fraction: float = setting(0.5, "Least share of the genome that a verdict needs.", range=FRACTION)

From that come its check, its flag (cli/options.py), its field in Prefect's form (flows/forms.py) and its row in
docs/settings.md (cli/reference.py). Every command imports this module, so it needs no pydantic and no NumPy.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeVar, Union, get_args, get_origin

from metatrawl.errors import InputError


class Range(NamedTuple):
    """The finite numbers from `low` to `high`. If it is `exclusive`, those two are not among them."""

    low: float
    high: float = math.inf
    exclusive: bool = False

    def holds(self, value: float) -> bool:
        within = self.low < value < self.high if self.exclusive else self.low <= value <= self.high
        return within and value != math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low}" if self.exclusive else f"at least {self.low}"
        return f"between {self.low} and {self.high}" if self.exclusive else f"from {self.low} to {self.high}"


FRACTION, PERCENTAGE = Range(0, 1), Range(0, 100)
NOT_NEGATIVE, POSITIVE, COUNT = Range(0), Range(0, exclusive=True), Range(1)
GIGABYTES = Range(0.001)


class Setting(NamedTuple):
    """All that is known of one setting. Its `name` and `annotation` are those of its field."""

    default: Any
    help: str
    """A plain sentence or two, for the flag, the form and the reference page."""
    more: str = ""
    """What only the reference page adds, in Markdown."""
    default_text: str = ""
    """The default in words, if it is no fixed value."""
    range: Range | None = None
    """Of the number, or of each value of a dict."""
    parse: Callable[[str], str] | None = None
    """Refuses a wrong text, and gives a right one in the spelling that is kept."""
    called: str = ""
    """In an error message, if not by its name."""
    flag: str | bool = True
    """Its spelling, if that is not the name with dashes. False if the setting has no flag."""
    metavar: str | None = None
    path: Literal["file", "existing file", "folder", "file or folder"] | None = None
    title: str = ""
    """In the form, if the name would mislead."""
    in_form: bool = True
    remembered: bool = False
    """For a key of the run or of [archives]: whether a sync makes the project remember it."""
    name: str = ""
    annotation: Any = None

    @property
    def types(self) -> tuple[Any, ...]:
        """Those that a value may have, apart from None."""
        is_union = get_origin(self.annotation) in (Union, UnionType)
        return tuple(t for t in (get_args(self.annotation) if is_union else (self.annotation,)) if t is not NoneType)

    @property
    def choices(self) -> tuple[str, ...]:
        return _choices(self.annotation)

    @property
    def takes_several(self) -> bool:
        return any(get_origin(kind) in (list, tuple, Sequence) for kind in self.types)

    @property
    def is_table(self) -> bool:
        """Whether it is itself a group of settings."""
        return is_dataclass(self.annotation)

    @property
    def flag_name(self) -> str:
        """Empty if it has no flag."""
        if self.flag is False or self.is_table:
            return ""
        return "--" + self.name.replace("_", "-") if self.flag is True else self.flag

    @property
    def shown_default(self) -> str:
        """Empty if there is none."""
        if self.default_text or self.is_table or self.default in (None, (), {}):
            return self.default_text
        if isinstance(self.default, bool):
            return str(self.default).lower()
        return f"{self.default:g}" if isinstance(self.default, float) else str(self.default)

    def checked(self, value: Any) -> Any:
        """The value as it is kept. Raises InputError if it is wrong. None is a setting that was not given."""
        if value is None:
            return None
        if self.range:
            for number in value.values() if isinstance(value, dict) else (value,):
                if not self.range.holds(number):
                    rule = str(self.range).replace("at least", "a number of at least")
                    raise InputError(f"{self.called or self.name} is {number!r}, but must be {rule}")
        elif self.choices and value not in self.choices:
            raise InputError(f"{self.name} is {value!r}, but must be one of {', '.join(self.choices)}")
        return self.parse(value) if self.parse else value


@cache
def _choices(annotation: Any) -> tuple[str, ...]:
    literals = [kind for kind in (annotation, *get_args(annotation)) if get_origin(kind) is Literal]
    return get_args(literals[0]) if literals else ()


def setting(default: Any, help: str, *, keyword_only: bool = False, secret: bool = False, **details: Any) -> Any:
    """A field of a dataclass that is a setting. The `details` are those of `Setting`.

    A setting that is added to a released group is `keyword_only`, so that the others keep their places.
    A `secret` one is left out of the group's repr, and so out of logs.
    """
    is_dict = isinstance(default, dict)
    values: dict[str, Any] = {"default_factory": default.copy} if is_dict else {"default": default}
    metadata = {"setting": Setting(default, help, **details)}
    return field(**values, repr=not secret, kw_only=keyword_only, metadata=metadata)


def same_as(group: type, name: str) -> Any:
    """A field that offers another group's setting. It is None until it is given."""
    return field(default=None, metadata={"setting": declared(group)[name]})


@cache
def declared(group: type) -> dict[str, Setting]:
    """The settings of a dataclass, by name."""
    own = (each for each in fields(group) if "setting" in each.metadata)
    return {each.name: each.metadata["setting"]._replace(name=each.name, annotation=each.type) for each in own}


class SettingsGroup:
    """A dataclass whose settings are checked when it is made."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __post_init__(self) -> None:
        group: type = type(self)
        for name, declaration in declared(group).items():
            object.__setattr__(self, name, declaration.checked(getattr(self, name)))


class GivenSettings(SettingsGroup):
    """What a user said, in which None means not given: the remembered value, or else the default, then holds."""

    if TYPE_CHECKING:  # `with_settings_of` adds fields that a type checker cannot see

        def __init__(self, *values: Any, **named: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...


_Given = TypeVar("_Given", bound=type[GivenSettings])


def with_settings_of(*groups: type) -> Callable[[_Given], _Given]:
    """Make a frozen dataclass of the settings of `groups`, followed by the class's own. Each is None until given."""

    def decorate(given: _Given) -> _Given:
        found: dict[str, tuple[Any, Field[Any]]] = {f.name: (f.type, f) for group in groups for f in fields(group)}
        found |= {name: (annotation, getattr(given, name)) for name, annotation in given.__annotations__.items()}
        annotations = {}
        for name, (annotation, source) in found.items():
            default = source.default if is_dataclass(annotation) else None
            if default is None:
                annotation = (Path if source.metadata["setting"].path else annotation) | None
            annotations[name] = annotation
            setattr(given, name, field(default=default, kw_only=source.kw_only is True, metadata=source.metadata))
        given.__annotations__ = annotations
        dataclass(frozen=True)(given)
        return given

    return decorate


class Remembered:
    """A dataclass of settings that hold until they are given again."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def updated(self, given: Mapping[str, Any]) -> Self:
        start = type(self)() if given.get("forget") else self
        return replace(start, **{f.name: given[f.name] for f in fields(self) if given.get(f.name) is not None})

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))
