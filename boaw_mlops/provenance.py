"""Fingerprints of the code that computes a result, so that no key outlives that code."""

from functools import cache
from pathlib import Path

from boaw_mlops.records import digest, file_digest

_ROOT = Path(__file__).parent


@cache
def code_digest(*packages: str) -> str:
    """Fingerprint the source of these subpackages, or by default of the whole package."""
    files = sorted(file for name in packages or ("",) for file in (_ROOT / name).rglob("*.py"))
    return digest([(file.relative_to(_ROOT).as_posix(), file_digest(file)) for file in files])
