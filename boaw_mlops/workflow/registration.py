"""The registry step by itself."""

from boaw_mlops.registry import publishing
from boaw_mlops.tracking.connection import connect


def register(run_id: str, name: str, alias: str | None = None) -> str:
    """Check a run's ensemble against its evaluation, register it, and give its model URI.

    Without `alias`, a name's first version becomes ``champion``, and later ones ``challenger``.
    """
    publishing.check_name(name)
    if alias is not None:
        publishing.check_alias(alias)
    with connect() as client:
        return publishing.register_run(client, run_id, name, alias)
