"""Reading back what a chart holds and shows."""

from xml.etree import ElementTree

import polars as pl
import vl_convert

AWKWARD = [
    *("a.b", "x[0]", 'say "hi"', "it's", "年龄", "^a$", "*", "a:Q", "back\\slash", "count()"),
    *("constructor", "__proto__", "<script>alert(1)</script>", "</svg><img src=x>", "&amp; {{ 7*7 }}"),
]


def tables(chart):
    return [pl.DataFrame(rows, infer_schema_length=None) for rows in chart.to_dict()["datasets"].values()]


def drawn(chart):
    return ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[]))


def texts(chart):
    return [text for each in drawn(chart).findall(".//{*}text") for text in each.itertext()]
