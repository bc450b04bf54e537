"""docs/kernmill.schema.json, held to what the parser accepts."""

import functools
import json
import re

import jsonschema
import pytest
import tomlkit
from conftest import ROOT
from python_project import C_FILES, project

SCHEMA = json.loads((ROOT / "docs/kernmill.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
UNKNOWN = "zzzzzzzzzzzz"
TARGET = {"sources": ["csrc/answer.c"], "module": "demo._C"}
# A key for each table whose keys the user chooses.
ENTRIES = {"targets": "t", "groups": "g", "when": "linux", "generate": "g"}


def resolved(node):
    if "$ref" in node:
        return resolved(functools.reduce(dict.get, node["$ref"].split("/")[1:], SCHEMA))
    # Of a setting that is a string or a table, the table.
    forms = node.get("allOf") or node.get("oneOf")
    return resolved(forms[-1]) | node if forms else node


def walk(node, path=()):
    """Every setting, as (path, its schema)."""
    node = resolved(node)
    yield path, node
    children = node.get("properties", {})
    if path and path[-1] in ENTRIES and "additionalProperties" in node:
        children = {ENTRIES[path[-1]]: node["additionalProperties"]}
    for key, child in children.items():
        yield from walk(child, (*path, key))


SETTINGS = dict(walk(SCHEMA))
TABLES = [path for path, node in SETTINGS.items() if "properties" in node]
ENUMS = [path for path, node in SETTINGS.items() if "enum" in node.get("items", node)]


def settings_with(path, value):
    settings = {"targets": {"t": dict(TARGET)}, "version": {"base": "1.0"}}
    if path[:2] == ("matrix", "from-lock"):
        settings["matrix"] = {"from-lock": {"file": "uv.lock"}}
    if path[:4] == ("targets", "t", "groups", "g"):
        settings["targets"]["t"]["groups"] = {"g": {"sources": TARGET["sources"]}}
    if path[:2] == ("generate", "g"):
        settings["generate"] = {"g": {"command": ["true"], "outputs": ["made"]}}
    if path[:2] == ("version", "base"):
        settings["version"]["base"] = {"file": "demo/__init__.py"}
    if path[-1] in ("module", "output"):
        del settings["targets"]["t"]["module"]
    if path[0] == "version" and path[-1] in ("scheme", "local-scheme", "fallback", "tag-prefix"):
        settings["version"] = {"from": "git"}
    if path == ("version", "release-branches"):
        settings["version"]["from"] = "branch"
    table = settings
    for key in path[:-1]:
        table = table.setdefault(key, {})
    table[path[-1]] = value
    return settings


def refusal(kernmill, folder, path, value):
    """What the parser says about a setting that the schema refuses too."""
    settings = settings_with(path, value)
    assert not VALIDATOR.is_valid(settings), path
    toml = 'dynamic = ["version", "dependencies", "optional-dependencies"]\n'
    project(folder, toml + tomlkit.dumps({"tool": {"kernmill": settings}}), C_FILES)
    command = ["test"] if path[0] == "test" else ["wheel", "--dry-run", "--python", "3.12"]
    message = kernmill.run(*command, folder, status=2).stderr
    assert re.search(
        rf"pyproject\.toml:\d+: `tool\.kernmill\.{re.escape('.'.join(path))}`", message
    )
    return message


def offered(message):
    return set(re.split(r", | and ", re.split("choose from:? ", message)[1].strip()))


def test_the_schema_is_one():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert len(TABLES) >= 21


@pytest.mark.parametrize("path", TABLES, ids=".".join)
def test_a_table_has_the_parsers_keys(kernmill, tmp_path, path):
    node = SETTINGS[path]
    keys = offered(refusal(kernmill, tmp_path, (*path, UNKNOWN), 1))
    for pattern in node.get("patternProperties", {}):
        keys -= {key for key in keys - set(node["properties"]) if re.match(pattern, key)}
    assert keys == set(node["properties"])


def test_a_condition_has_the_parsers_words(kernmill, tmp_path):
    words = offered(refusal(kernmill, tmp_path, ("defaults", "when", UNKNOWN), {}))
    pattern = SCHEMA["definitions"]["condition"]["pattern"]
    assert all(re.match(pattern, word) for word in words)
    assert set(re.findall(r"[(|](\w+)(?=[|)])", pattern)) < words


@pytest.mark.parametrize("path", ENUMS, ids=".".join)
def test_a_choice_has_the_parsers_values(kernmill, tmp_path, path):
    node = SETTINGS[path]
    choices = node.get("items", node)["enum"]
    wrong = 99 if isinstance(choices[0], int) else UNKNOWN
    values = offered(refusal(kernmill, tmp_path, path, [wrong] if "items" in node else wrong))
    if path == ("matrix", "backends"):
        # A project can choose only among its own.
        assert values < set(choices)
    else:
        assert values == set(map(str, choices))


def test_each_setting_has_the_parsers_type(kernmill, tmp_path):
    words = {"string": "a string", "array": "list", "boolean": "true or false", "object": "a table"}
    for path, node in SETTINGS.items():
        if path and "type" in node and "oneOf" not in node:
            assert words[node["type"]] in refusal(kernmill, tmp_path, path, 1.5), path


def test_a_misspelt_key_gets_its_line_and_the_right_one(kernmill, tmp_path):
    project(tmp_path, 'version = "1"\n[tool.kernmill.targets.t]\nsources = []\nnvcc_flag = []')
    message = kernmill.run("wheel", tmp_path, status=2).stderr
    assert "pyproject.toml:10: `tool.kernmill.targets.t.nvcc_flag` is not a known key" in message
    assert "did you mean `nvcc-flags`?" in message


def test_the_examples_and_the_manual_are_valid():
    texts = [path.read_text() for path in ROOT.glob("examples/**/pyproject.toml")]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)
    tables = [tomlkit.parse(text).unwrap() for text in texts if "[tool.kernmill" in text]
    assert len(tables) > 6
    for table in tables:
        VALIDATOR.validate(table["tool"]["kernmill"])
