"""Read a function's annotations as schemas, and hold JSON going in and out to them."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from textwrap import shorten
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, TypeVar, get_args, get_type_hints

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from pydantic import Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from .schema import MAX_DEPTH, MAX_PROPERTIES, closed, for_the_wire, size

MAX_OUTPUT_CHARACTERS = 10_485_760

_T = TypeVar("_T")
_FROM_THE_APPLICATION = object()
AppUser = Annotated[_T, _FROM_THE_APPLICATION]
"""`user: AppUser[str]` is filled from `run(user=...)`. The model neither sees nor sets it."""


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._namespace = getattr(inspect.unwrap(function), "__globals__", {})
        self.user_parameters: list[str] = []
        signature = inspect.signature(function)

        fields: dict[str, Any] = {}
        for parameter in signature.parameters.values():
            with self._explaining(f"parameter {parameter.name!r}"):
                if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                    raise TypeError("a model passes each argument under a name of its own")
                annotation = self._resolve(parameter.annotation)
                if any(part is _FROM_THE_APPLICATION for part in get_args(annotation)):
                    self.user_parameters.append(parameter.name)
                    continue
                fields[parameter.name] = _with_default(annotation, parameter.default)
                # The schema is built after each parameter so that a refusal can name it.
                count, depth = size(closed(_adapter(fields).json_schema()))
                if count > MAX_PROPERTIES or depth > MAX_DEPTH:
                    raise TypeError(
                        f"Azure allows {MAX_PROPERTIES} properties and {MAX_DEPTH} levels"
                    )
        self._arguments = _adapter(fields)
        self.parameters = for_the_wire(closed(self._arguments.json_schema()))

        with self._explaining("the return type"):
            self._result = TypeAdapter(self._resolve(signature.return_annotation))
            result_schema = closed(self._result.json_schema(mode="serialization"))
        self._validator = Draft202012Validator(
            result_schema, format_checker=FormatChecker(["date"])
        )
        self.output_schema = for_the_wire(result_schema)

    def parse(self, arguments: str) -> dict[str, Any]:
        """Turn a call's JSON into keyword arguments, or raise ValueError saying what is wrong."""
        try:
            parsed = self._arguments.validate_json(arguments, strict=True, extra="forbid")
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}"
                for problem in error.errors()[:5]
            ]
            raise ValueError("; ".join(problems)) from None
        json.dumps(json.loads(arguments), allow_nan=False)  # pydantic lets NaN and 1e999 through
        return parsed

    def serialise(self, result: object) -> str:
        """Turn a result into strict JSON that fits the output schema, or raise ValueError."""
        data = self._result.dump_python(result, mode="json", by_alias=True, warnings=False)
        if problem := best_match(self._validator.iter_errors(data)):
            where = problem.json_path.replace("$", "result", 1)
            raise ValueError(f"{where}: {shorten(problem.message, 200)}")
        output = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        if len(output) > MAX_OUTPUT_CHARACTERS:
            raise ValueError(f"it is over the service's {MAX_OUTPUT_CHARACTERS:,} characters")
        output.encode()  # half of a surrogate pair could never be sent
        return output

    def _resolve(self, annotation: Any) -> Any:
        if annotation is inspect.Signature.empty:
            raise TypeError("it has no type annotation")
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self._namespace, include_extras=True)["it"]

    @contextmanager
    def _explaining(self, part: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, NameError, PydanticUserError) as error:
            reason = str(error).split("\n")[0].split(". Set `arbitrary")[0]
            raise TypeError(f"Cannot make a tool of {self._name}: {part}: {reason}") from None


def _with_default(annotation: Any, default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return annotation
    field = default if isinstance(default, FieldInfo) else Field(default=default)
    described = Annotated[annotation, field]
    return described if field.is_required() else NotRequired[described]


def _adapter(fields: dict[str, Any]) -> TypeAdapter[dict[str, Any]]:
    return TypeAdapter(TypedDict("Arguments", fields))  # type: ignore[operator]
