"""The manual's links lead somewhere, and its references match the commands and the Python API."""

import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import boaw_mlops
from boaw_mlops.cli import app
from boaw_mlops.model.model import Model

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = get_command(app).commands


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def sections(page):
    """Give the text under each heading, by the anchor that GitHub makes of the heading."""
    _, *parts = re.split(r"(?m)^#+ (.+)\n", prose(page))
    anchors = (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


def links(text):
    return [link for link in re.findall(r"\]\(([^)]+)\)", text) if "://" not in link]


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in sections(target))


def flags(command):
    return {flag for option in command.params for flag in option.opts if flag.startswith("--")}


def call(name, function):
    """Write a signature as the reference does: without types, and with double quotes."""
    kept = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(kept)}`".replace("'", '"')


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = {link for link in links(prose(page)) if not resolves(page, link)}
    assert not broken


def test_the_index_lists_every_page():
    listed = {link.partition("#")[0] for link in links(prose(DOCS / "README.md"))}
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"README.md"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_documented_with_every_flag(name):
    """A flag stands in the command's own section, or in a table of flags that this links to."""
    page = sections(DOCS / "commands.md")
    own = page[f"boaw-{name}"]
    shared = [page[link[1:]] for link in links(own) if re.fullmatch(r"#.+-flags", link)]
    documented = set(re.findall(r"--[a-z-]+", " ".join([own, *shared])))
    assert not flags(COMMANDS[name]) - documented


def test_the_reference_has_no_flag_that_the_commands_lack():
    documented = set(re.findall(r"--[a-z][a-z-]+", prose(DOCS / "commands.md")))
    assert not documented - {"--help"} - set().union(*map(flags, COMMANDS.values()))


@pytest.mark.parametrize("name", boaw_mlops.__all__)
def test_a_public_name_is_documented_with_its_arguments(name):
    section, value = sections(DOCS / "python.md")[name.lower()], getattr(boaw_mlops, name)
    if inspect.isfunction(value):
        assert call(name, value) in section
    assert not [
        field for field in getattr(value, "model_fields", ()) if f"`{field}`" not in section
    ]


@pytest.mark.parametrize("method", [Model.predict, Model.enrol])
def test_a_loaded_models_method_is_documented_with_its_arguments(method):
    assert call(f"model.{method.__name__}", method) in sections(DOCS / "python.md")["load_model"]
