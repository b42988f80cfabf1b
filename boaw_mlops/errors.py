"""The errors that this package raises on purpose."""

from importlib.util import find_spec


class BoawError(Exception):
    """A failure whose message is enough for the user, without a traceback."""


class InputError(BoawError):
    """Data, settings or a request that cannot be used. The message names cause and remedy."""


class StoreError(BoawError):
    """A database or tracking server failed. What was finished before is kept."""


def require_modules(subject: str, *modules: str) -> None:
    """Refuse what needs a library that an exported model does not install."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{subject} needs {' and '.join(missing)}, which an exported model does not install. "
            f"Run: pip install {' '.join(missing)}"
        )


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an optional extra are present."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {' and '.join(missing)}. Run: pip install {' '.join(missing)}\n"
            f'If you have a clone of boaw-mlops, pip install ".[{extra}]" there does the same.'
        )
