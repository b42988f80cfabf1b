"""Put the sections together, and write the page with its tables and figures."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from boaw_mlops import __version__
from boaw_mlops.base.display import safe_prefixes
from boaw_mlops.base.spreadsheet import write_csv
from boaw_mlops.report.blocks import Chart, Section, Table, field, to_latex
from boaw_mlops.report.detection import detection
from boaw_mlops.report.groups import groups, raters
from boaw_mlops.report.members import members
from boaw_mlops.report.methods import methods
from boaw_mlops.report.mistakes import mistakes
from boaw_mlops.report.opening import opening
from boaw_mlops.report.overview import overview, targets
from boaw_mlops.report.paper import systems_of
from boaw_mlops.report.references import cited_in
from boaw_mlops.report.robustness import robustness
from boaw_mlops.report.searches import searches
from boaw_mlops.report.suspects import suspects
from boaw_mlops.training.results import Results


def write_report(
    by_target: Mapping[str, Results], name: str, folder: Path, run_id: str | None = None
) -> None:
    """Write ``report.html``, ``tables/*.csv``, ``tables/*.tex`` and ``figures/*.png``."""
    parts = {"": [targets(by_target)]} if len(by_target) > 1 else {}
    for target, prefix in safe_prefixes(by_target).items():
        parts[target] = [_prefixed(section, prefix) for section in _sections(by_target[target])]
    sections = [section for own in parts.values() for section in own]
    tables, figures = folder / "tables", folder / "figures"
    for part in (tables, figures):
        part.mkdir(parents=True, exist_ok=True)
    for section in sections:
        for table in section.tables:
            _write_rows(table, tables)
            latex = to_latex(table, section.file_caveat)
            (tables / f"{table.name}.tex").write_text(latex, encoding="utf-8")
        for chart in section.charts:
            _write_rows(chart, tables)
            if chart.png:
                (figures / f"{chart.name}.png").write_bytes(chart.png)
    page = _render(by_target, name, run_id, _with_caveats_once(parts))
    (folder / "report.html").write_text(page, encoding="utf-8")


def _sections(results: Results) -> list[Section]:
    studied = {
        name: systems_of(results, name)
        for name, stream in sorted(results.streams.items(), key=lambda item: not item[1].weight)
        if len(stream.chosen.cv) > 1
    }
    settings = Table(
        "settings",
        "Every setting of the job, under its name for --set.",
        [{"key": key, "value": str(value)} for key, value in results.settings.flattened().items()],
        {"Setting": field("key"), "Value": field("value")},
        {},
    )
    paragraph = methods(results)
    return [
        overview(results, studied),
        *detection(results),
        mistakes(results),
        suspects(results),
        *robustness(results),
        *raters(results),
        *groups(results),
        Section("Methods", paragraph, [settings], references=cited_in(paragraph)),
        *map(members, studied.values()),
        searches(results),
    ]


def _with_caveats_once(parts: Mapping[str, list[Section]]) -> dict[str, list[Section]]:
    stated: set[str] = set()

    def shortened(section: Section) -> Section:
        caveats = [caveat for caveat in section.caveats if caveat not in stated]
        stated.update(caveats)
        return replace(section, caveats=caveats)

    return {target: list(map(shortened, sections)) for target, sections in parts.items()}


def _prefixed(section: Section, prefix: str) -> Section:
    return replace(
        section,
        tables=[replace(table, name=prefix + table.name) for table in section.tables],
        charts=[replace(chart, name=prefix + chart.name) for chart in section.charts],
    )


def _write_rows(block: Table | Chart, folder: Path) -> None:
    if block.rows:
        # As objects, whole numbers stay whole in a column that has gaps.
        write_csv(pd.DataFrame(list(block.rows), dtype=object), folder / f"{block.name}.csv")


def _render(
    by_target: Mapping[str, Results],
    name: str,
    run_id: str | None,
    parts: Mapping[str, list[Section]],
) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    results = next(iter(by_target.values()))
    licences = (note for own in by_target.values() for note in own.model.licence_notes)
    script = files(__package__).joinpath("templates/report.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").render(
        name=name,
        run_id=run_id,
        written=datetime.now(UTC),
        source=results.training.source.name,
        version=__version__,
        opening=opening(by_target, name),
        notes=[*results.warnings, *dict.fromkeys(licences)],
        parts=parts,
        script=script,
        script_digest=sha256(script.encode()).digest(),
    )
