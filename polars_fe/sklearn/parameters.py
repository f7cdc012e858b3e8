"""The options of a pipeline's steps, as scikit-learn's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from polars_fe.columns.names import check_choice
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.protocol.call import Call, step_names
from polars_fe.protocol.step import changed
from polars_fe.records import contents


def named_calls(calls: Sequence[Call]) -> dict[str, Call]:
    return dict(zip(step_names([call.step for call in calls]), calls, strict=True))


def options_of(call: Call) -> dict[str, Any]:
    """With those of any estimator among them."""
    options = {"columns": call.columns, **contents(call.step)}
    for name in call.step.object_options:
        if hasattr(options[name], "get_params"):
            options |= {f"{name}__{key}": value for key, value in options[name].get_params().items()}
    return options


def with_parameters(call: Call, changes: Mapping[str, Any]) -> Call:
    with error_context(call.step.verb):
        known = {"columns": call.columns, **contents(call.step)}
        options = {key: value for key, value in changes.items() if key in known}
        for key in (key for key in changes if key not in known):
            name, _, inner = key.partition("__")
            owner = options.get(name, known.get(name))
            if not hasattr(owner, "get_params"):
                raise FeatureError(f"has no option {key!r}; choose from {quote(known, len(known))}")
            options[name] = optional("sklearn.base", extra="models").clone(owner).set_params(**{inner: changes[key]})
        columns = options.pop("columns", call.columns)
        chosen = None if columns is None else check_choice(columns)
        return Call(changed(call.step, **options), chosen, call.inherited - options.keys())
