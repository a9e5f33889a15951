"""JSON Schemas for editors, generated from the models. `make schemas` writes them."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from reconciler.formats.writing import to_json
from reconciler.model.resources.kinds import KINDS
from reconciler.model.settings import Settings
from reconciler.vendors.cdata.format.schema import body_schema
from reconciler.vendors.dryviq.format import DryvIqSchedule, StopPolicy
from reconciler.vendors.matillion.format.envelope import Envelope
from reconciler.vendors.matillion.format.schedules import MatillionSchedule


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        words = [member.value for member in schema["members"]]
        return {"type": "string", "enum": sorted({case for w in words for case in (w, w.upper(), w.title())})}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        if generated.get("type") == "string" and not isinstance(generated.get("default", ""), str):
            del generated["default"]  # A duration's default is held in milliseconds.
        return generated


def _allow_one_for_many(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_allow_one_for_many(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _allow_one_for_many(value) for key, value in schema.items()}
    if schema.pop("oneOrMany", False):
        item = schema.pop("items")
        schema["anyOf"] = [{"type": schema.pop("type"), "items": item}, item]
    return schema


def _definitions(*models: type[BaseModel]) -> dict[str, Any]:
    _, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    return dict(_allow_one_for_many(schema["$defs"]))


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    resources = _definitions(*KINDS.values(), DryvIqSchedule, StopPolicy)
    for kind in ("Job", "Transformation"):
        resources[kind]["properties"]["schedule"]["anyOf"].append(_ref("DryvIqSchedule"))
        resources[kind]["properties"]["stop_policy"] = _ref("StopPolicy") | {
            "description": "For a DryvIQ schedule."
        }
    resources["Resource"] = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(KINDS), "description": "What this document declares."}},
        "allOf": [
            {"if": {"required": ["kind"], "properties": {"kind": {"const": kind}}}, "then": _ref(kind)}
            for kind in KINDS
        ],
    }
    matillion = _definitions(Envelope, MatillionSchedule)
    matillion["Envelope"]["properties"]["objects"]["items"] = {
        "if": {"required": ["jobObject"]},
        "then": {"required": ["info"]},
        "else": _ref("MatillionSchedule"),
    }
    one_or_list = {"if": {"type": "array"}, "then": {"items": _ref("Resource")}, "else": _ref("Resource")}
    bodies: dict[str, dict[str, Any]] = {
        "resources.json": {**one_or_list, "$defs": resources},
        "settings.json": {**_ref("Settings"), "$defs": _definitions(Settings)},
        "matillion.json": {**_ref("Envelope"), "$defs": matillion},
        "cdata.json": {
            "if": {"required": ["JobName"]},
            "then": _ref("Job"),
            "else": _ref("Transformation"),
            "$defs": {kind: body_schema(kind) for kind in ("Job", "Transformation")},
        },
    }
    return {name: to_json({"$schema": _Generator.schema_dialect, **body}) for name, body in bodies.items()}


def write_schemas(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    texts = {folder / name: text for name, text in schemas().items()}
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return list(texts)
