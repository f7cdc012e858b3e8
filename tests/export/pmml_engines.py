"""Two PMML engines, which differ on missing values, infinities and much else.

Each starts Java once, as a child process: inside this one, it would take over signals such as Ctrl-C.
"""

import json
import math
import os
from functools import cache
from pathlib import Path

import polars as pl
import polars.selectors as cs

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@cache
def _jpmml_backend():
    import jpmml_evaluator
    from jpmml_evaluator.py4j import Py4JBackend
    from py4j.java_gateway import JavaGateway

    jars = os.pathsep.join(map(str, Path(jpmml_evaluator.__file__).parent.rglob("*.jar")))
    return Py4JBackend(JavaGateway.launch_gateway(classpath=jars, javaopts=QUICK_START, die_on_exit=True))


def as_counts(column):
    """Dates in days and times in microseconds, as ONNX and PMML take them."""
    if column.dtype == pl.Time:
        return column.to_physical() // 1000
    return column.dt.epoch("us") if column.dtype == pl.Datetime else column.to_physical()


def _records(frame, names):
    rows = frame.select(cs.by_name(names))
    return rows.with_columns(*map(as_counts, rows.select(cs.temporal())), cs.decimal().cast(float))


def in_jpmml(path, frame):
    """The outputs that JPMML-Evaluator gives. It gets NaN as it is."""
    import pandas as pd
    from jpmml_evaluator import make_evaluator

    model = make_evaluator(path, backend=_jpmml_backend()).verify()
    rows = _records(frame, [each.getName() for each in model.getInputFields()])
    given = pd.DataFrame(rows.to_dict(as_series=False), dtype=object)
    results, errors = model.evaluateAll(given, nan_as_missing=False, error_col=None, parallelism=1)
    assert errors is None, errors.dropna().to_dict()
    outputs = {name: results[name].tolist() for name in results if isinstance(name, str)}
    return pl.DataFrame({name: [None if pd.isna(each) else each for each in outputs[name]] for name in outputs})


def in_pypmml(path, frame):
    """The outputs that pypmml gives."""
    from pypmml import Model, PMMLContext

    PMMLContext.getOrCreate(java_opts=QUICK_START)
    model = Model.fromFile(str(path))
    records = _records(frame, model.inputNames).fill_nan(None).to_dicts()
    records = [{name: value for name, value in record.items() if value is not None} for record in records]
    # JSON has no infinity, and a row at a time is slow.
    plain = [record for record in records if not {math.inf, -math.inf} & set(record.values())]
    scored = iter(json.loads(model.predict(json.dumps(plain))))
    results = [next(scored) if record in plain else dict(model.predict(record)) for record in records]
    return pl.DataFrame(results, infer_schema_length=None).fill_nan(None)
