"""The flows' groups of settings, as Prefect's form offers them. Hints and ranges come from their declarations."""

import math
from typing import Annotated, Any

from pydantic import GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue

from metatrawl.blast.settings import GeneSearch, Resources
from metatrawl.compare.settings import CompareSettings
from metatrawl.flows.plan import Paths
from metatrawl.intake.inputs import StudyInputs
from metatrawl.matrix.settings import BuildSettings
from metatrawl.settings.counting import ProfileSettings
from metatrawl.settings.declaration import Range, Setting, declared
from metatrawl.strains.settings import StrainSettings


class Offering:
    """Writes a group's declarations into its JSON schema, from which Prefect draws the form and checks a run."""

    def __init__(self, group: type) -> None:
        self._offered = {name: setting for name, setting in declared(group).items() if setting.in_form}

    def __get_pydantic_json_schema__(self, source: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        self.describe(schema := handler(source), handler)
        return schema

    def describe(self, schema: JsonSchemaValue, handler: GetJsonSchemaHandler) -> None:
        group = handler.resolve_ref_schema(schema)
        group.pop("description", None)
        group["properties"] = {name: group["properties"][name] for name in self._offered}
        for name, field in group["properties"].items():
            setting = self._offered[name]
            field["description"] = _hint(setting)
            if setting.title:
                field["title"] = setting.title
            if setting.range:
                _numbers_of(field).update(_limits(setting.range))
            if setting.is_table:
                Offering(setting.annotation).describe(field, handler)


def _hint(setting: Setting) -> str:
    allowed = f" {str(setting.range).capitalize()}." if setting.range else ""
    default = f" Default: {setting.shown_default}." if setting.shown_default else ""
    return setting.help + allowed + default


def _numbers_of(field: JsonSchemaValue) -> JsonSchemaValue:
    """The schema of a dict's values, or else the field's own."""
    dicts = [kind for kind in field.get("anyOf", [field]) if "additionalProperties" in kind]
    return dicts[0]["additionalProperties"] if dicts else field


def _limits(allowed: Range) -> dict[str, float]:
    low, high = ("exclusiveMinimum", "exclusiveMaximum") if allowed.exclusive else ("minimum", "maximum")
    return {low: allowed.low} | ({high: allowed.high} if allowed.high != math.inf else {})


InputsForm = Annotated[StudyInputs, Offering(StudyInputs)]
PathsForm = Annotated[Paths, Offering(Paths)]
ProfileForm = Annotated[ProfileSettings, Offering(ProfileSettings)]
BuildForm = Annotated[BuildSettings, Offering(BuildSettings)]
CompareForm = Annotated[CompareSettings, Offering(CompareSettings)]
StrainsForm = Annotated[StrainSettings, Offering(StrainSettings)]
ResourcesForm = Annotated[Resources, Offering(Resources)]
GeneSearchForm = Annotated[GeneSearch, Offering(GeneSearch)]
