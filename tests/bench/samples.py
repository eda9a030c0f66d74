"""Made-up catalogs, rules and APIs of any size."""

from client import Json

CEL_CONDITION = "args.query in [{}]"
UNREACHED_RATE_LIMITS = [{"tools": "*", "limit": 100_000_000, "window": "1m"}]

OPENAPI: Json = {
    "openapi": "3.1.0",
    "info": {"title": "bench", "version": "1"},
    "paths": {
        "/small": {
            "get": {
                "operationId": "small",
                "parameters": [{"name": "query", "in": "query", "schema": {"type": "string"}}],
                "responses": {"200": {"description": "A few words."}},
            }
        }
    },
}


def tools(count: int) -> list[Json]:
    """Of about 500 bytes each, as real definitions are."""
    properties = {
        "query": {"type": "string", "description": "The words to look for, in any order."},
        "limit": {"type": "integer", "description": "How many records to give at most.", "default": 20},
        "order": {"type": "string", "description": "Which come first.", "enum": ["newest", "oldest"]},
    }
    return [
        {
            "name": f"tool{number:06}",
            "description": f"Looks through the records of collection {number}, and gives those that match.",
            "inputSchema": {"type": "object", "properties": properties, "required": ["query"]},
            "annotations": {"readOnlyHint": True},
        }
        for number in range(count)
    ]


def rules(count: int, selected: str, condition: str = "args.query == {}") -> list[Json]:
    """Each has a condition. One in five selects `selected`, and only the last lets our callers in."""

    def rule(number: int) -> Json:
        glob = selected if number % 5 == 4 else f"team{number}__*"
        if number % 2 == 0:
            return {"deny": glob, "when_args": condition.format(f"'forbidden {number}'")}
        group = "eng" if number == count - 1 else f"team{number}"
        return {"allow": glob, "when": f"'{group}' in caller.groups"}

    return [rule(number) for number in range(count)]


def rules_on_arguments(count: int, selected: str) -> list[Json]:
    """The worst case: all judge the arguments of each call to `selected`. One more lets our callers in."""
    conditions = (CEL_CONDITION.format(f"'forbidden {number}'") for number in range(count))
    return [*({"deny": selected, "when_args": each} for each in conditions), {"allow": selected}]
