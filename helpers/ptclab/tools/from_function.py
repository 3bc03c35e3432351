"""A tool from a function or a bound method, described by its annotations and its docstring."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .annotations import explaining, resolved
from .arguments import Arguments, open_parameters, read_parameters
from .docstrings import read_docstring
from .record import AnyTool, Tool
from .results import Results, results_like
from .signature import Signature, innermost


def from_function(function: Callable[..., Any], name: str | None, example: object) -> AnyTool:
    documented = innermost(function) if isinstance(function, functools.partial) else function
    if not name and not hasattr(documented, "__name__"):
        raise TypeError(
            f"Cannot make a tool of an object of type {type(documented).__name__}. "
            "Pass the function inside it, or give name= if the object itself is to be called."
        )
    name = name or documented.__name__
    documentation = read_docstring(inspect.getdoc(documented) or "")
    fields, user_parameters = read_parameters(function, name, open_parameters(function))
    arguments = Arguments(fields, documentation.parameters)
    results = results_of(function, name, example)
    return Tool(
        name=name,
        description=documentation.description,
        parameters=arguments.parameters,
        strict=arguments.strict,
        output_schema=results.output_schema,
        function=function,
        signature=Signature(arguments.parse, results.serialise, user_parameters),
    )


def results_of(
    function: Callable[..., Any], name: str, example: object, *, str_may_be_json: bool = False
) -> Results:
    """In a function written for another loop, `-> str` often stands for `json.dumps(result)`."""
    if example is not None:
        try:
            return results_like(example)
        except ValueError as error:
            raise TypeError(f"Cannot make a tool of {name}: {error}") from None
    with explaining(name, "the return type"):
        annotation = resolved(inspect.signature(function).return_annotation, function)
        return Results(Any if str_may_be_json and annotation is str else annotation)
