"""Checks a request against an SDK's parameter types.

Those are TypedDicts. Pydantic would pass over unknown keys and leave an `Iterable` unread, so they are walked here.
"""

import collections.abc
import functools
import types
import typing

import typing_extensions
from anthropic.types import message_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

# For each format, the types of a request without and with `stream`.
REQUESTS = {
    "Chat": (
        completion_create_params.CompletionCreateParamsNonStreaming,
        completion_create_params.CompletionCreateParamsStreaming,
    ),
    "Responses": (
        response_create_params.ResponseCreateParamsNonStreaming,
        response_create_params.ResponseCreateParamsStreaming,
    ),
    "Anthropic": (
        message_create_params.MessageCreateParamsNonStreaming,
        message_create_params.MessageCreateParamsStreaming,
    ),
}
REQUIRED = (typing.Required, typing_extensions.Required)
WRAPPERS = (*REQUIRED, typing.NotRequired, typing_extensions.NotRequired, typing.Annotated)
SCALARS = {str: (str,), bool: (bool,), int: (int,), float: (int, float), type(None): (type(None),)}


class Mismatch(Exception):
    def __init__(self, path, problem):
        super().__init__(f"{'.'.join(map(str, path))}: {problem}")
        self.depth = len(path)


def fault_of_request(format_name, body):
    plain, streaming = REQUESTS[format_name]
    try:
        check(body, streaming if body.get("stream") else plain, ["request"])
    except Mismatch as mismatch:
        return str(mismatch)
    return None


def check(value, wanted, path):
    origin = typing.get_origin(wanted)
    arguments = typing.get_args(wanted)
    if wanted in (object, typing.Any):
        return
    if origin in WRAPPERS:
        check(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        check_union(value, arguments, path)
    elif origin in (typing.Literal, typing_extensions.Literal):
        if value not in arguments:
            raise Mismatch(path, f"{value!r:.60} is not one of {arguments!r:.200}")
    elif typing_extensions.is_typeddict(wanted):
        check_fields(value, wanted, path)
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        for index, item in enumerate(value):
            check(item, arguments[0], [*path, index])
    elif origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        for key, item in value.items():
            check(item, arguments[1], [*path, key])
    elif type(value) not in SCALARS.get(wanted, ()):
        raise Mismatch(path, f"{value!r:.60} is not {wanted!r:.200}")


def check_union(value, choices, path):
    mismatches = []
    for choice in choices:
        try:
            return check(value, choice, path)
        except Mismatch as mismatch:
            mismatches.append(mismatch)
    raise max(mismatches, key=lambda mismatch: mismatch.depth)


def check_fields(value, wanted, path):
    if not isinstance(value, dict):
        raise Mismatch(path, f"{value!r:.60} is not an object")
    fields = fields_of(wanted)
    # These say which member of a union is meant, so a mismatch in them counts as the shallowest.
    for key in ("type", "role"):
        if key in value and key in fields:
            check(value[key], fields[key], path)
    for key, kind in fields.items():
        if typing.get_origin(kind) in REQUIRED and key not in value:
            raise Mismatch([*path, key], f"{wanted.__name__} requires it")
    # A type with `extra_items`, such as that of a JSON Schema, takes any other key too.
    takes_others = getattr(wanted, "__extra_items__", None) is object
    for key, item in value.items():
        if key in fields:
            check(item, fields[key], [*path, key])
        elif not takes_others:
            raise Mismatch([*path, key], f"{wanted.__name__} has no such field")


@functools.cache
def fields_of(typed_dict):
    return typing_extensions.get_type_hints(typed_dict, include_extras=True)
