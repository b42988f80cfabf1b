"""Refuses an argument of the wrong type, with an `InputError` that names it.

Pydantic's `validate_call` does not serve: strictly it refuses NumPy's scalars, and laxly it takes
"no" for False. Either way it refuses any `os.PathLike` but `Path`.
"""

import os
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from boaw_mlops.errors import InputError

_ALIKE: dict[type, Any] = {
    Path: os.PathLike,
    int: Integral,
    float: Real,
    bool: (Integral, np.bool_, NoneType),
}
_WORDS = {
    "NoneType": "None",
    "Path": "a path",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "Sequence": "a list",
    "Mapping": "a dictionary",
    "TextIOBase": "an open text file",
    "Model": "a model",
    "Settings": "what load_settings() gives",
}


def type_checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Check named arguments against their annotations, but not what a list or dictionary holds.

    Data and recordings have too many forms for that, and are checked where they are read.
    """
    own = signature(function)

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name, value in own.bind_partial(*args, **kwargs).arguments.items():
            kinds = _classes(own.parameters[name])
            if kinds and not isinstance(value, tuple(_ALIKE.get(kind, kind) for kind in kinds)):
                wanted = " or ".join(_WORDS.get(kind.__name__, kind.__name__) for kind in kinds)
                raise InputError(
                    f"In {function.__name__}(), `{name}` must be {wanted}, not "
                    f"{type(value).__name__}. See help(boaw_mlops.{function.__name__})."
                )
        return function(*args, **kwargs)

    return checked


def _classes(parameter: Parameter) -> list[type]:
    """Give the classes that an annotation allows, or an empty list if it cannot be checked."""
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        return []
    hint = parameter.annotation
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    kinds = [get_origin(option) or option for option in options]
    return kinds if all(isinstance(kind, type) and kind is not Any for kind in kinds) else []
