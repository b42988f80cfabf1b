"""Fingerprints of the code that computes a result, so that no key outlives that code."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from boaw_mlops.base.records import digest, file_digest

LIBRARIES = ("av", "numba", "numpy", "optuna", "scikit-learn", "scipy", "torch")
"""The libraries that shape a job's numbers. A front end adds its `requirements`."""
_PRESENTATION = {"cli", "labelling", "plugin", "registry", "report", "serving", "tracking"}

_ROOT = Path(__file__).parents[1]
# Read on import, because a process goes on running this code after the files have changed.
_SOURCES = {
    file.relative_to(_ROOT).with_suffix("").parts: file_digest(file)
    for file in _ROOT.rglob("[!.]*.py")
}
_PACKAGES = {parts[0] for parts in _SOURCES}


@cache
def library_versions(*libraries: str) -> dict[str, str]:
    """Give the versions of the installed ones, without a build's tag such as ``+cpu``."""
    return {name: found.partition("+")[0] for name in libraries if (found := _version(name))}


@cache
def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None


def source_digest(packages: Iterable[str] = _PACKAGES) -> str:
    """Fingerprint the source of these subpackages, or by default of the whole package."""
    chosen = set(packages)
    assert chosen <= _PACKAGES, f"There is no source for {chosen - _PACKAGES}"
    return digest(sorted(item for item in _SOURCES.items() if item[0][0] in chosen))


@cache
def code_digest(*packages: str) -> str:
    """Fingerprint these subpackages with NumPy and SciPy, or by default all code and libraries."""
    if packages:
        return digest(source_digest(packages), library_versions("numpy", "scipy"))
    return digest(source_digest(), library_versions(*LIBRARIES))


@cache
def scoring_digest() -> str:
    """Fingerprint all that can change a score: everything but what shows and records it."""
    return digest(source_digest(_PACKAGES - _PRESENTATION), library_versions(*LIBRARIES))
