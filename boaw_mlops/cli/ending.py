"""How a job ends: its scores, what became of the aliases, and the commands to give next."""

from collections.abc import Mapping
from shlex import join

from boaw_mlops.base.display import table_text
from boaw_mlops.registry.publishing import CHALLENGER, CHAMPION
from boaw_mlops.registry.versions import aliases_of
from boaw_mlops.tracking.connection import connect, server_address
from boaw_mlops.tracking.jobs import report_link, runs_link
from boaw_mlops.training.summary import JobSummary, Summary


def describe_ending(summary: Summary) -> str:
    uri, address = str(summary.model_uri), server_address()
    _, name, version = uri.split("/")
    with connect("read") as client:
        aliases = aliases_of(client, name)
    heads = [summary] if isinstance(summary, JobSummary) else summary.targets.values()
    audio = ["AUDIO", "--per-speaker"] if any(head.per_speaker for head in heads) else ["AUDIO"]
    rows = [
        ("Its report:", report_link(summary.run_id)),
        ("Look at it:", runs_link(address, summary.run_id) if address else "boaw ui"),
        ("Ask it:", join(["boaw", "predict", uri, *audio])),
        ("Serve it:", join(["boaw", "serve", uri])),
    ]
    if aliases.get(CHALLENGER) == version != aliases.get(CHAMPION, version):
        data = ["NEW_DATA"] if all(head.test is None for head in heads) else []
        rows.append(("Compare the two:", join(["boaw", "promote", name, *data])))
    registered = f"Run {summary.run_id} is registered as {uri}."
    commands = table_text([("", *row) for row in rows])
    return f"{summary}\n\n{registered}\n{_describe_aliases(version, aliases)}\n\n{commands}"


def _describe_aliases(version: str, aliases: Mapping[str, str]) -> str:
    """Say where a version stands now, which for a repeated job may have changed.

    >>> _describe_aliases("2", {"champion": "1", "challenger": "2"})
    'It is the challenger. Version 1 is still the champion, the version in use.'
    >>> _describe_aliases("2", {"champion": "3"})
    'It has no alias. Version 3 is the champion, the version in use.'
    """
    champion = aliases.get(CHAMPION)
    if champion == version:
        return "It is the champion, the version in use."
    own = [f"@{alias}" for alias, number in sorted(aliases.items()) if number == version]
    text = f"It has the alias {', '.join(own)}." if own else "It has no alias."
    if challenges := aliases.get(CHALLENGER) == version:
        text = "It is the challenger."
    if champion is None:
        return f"{text} No version is the champion."
    return f"{text} Version {champion} is {'still ' * challenges}the champion, the version in use."
