import altair as alt
import polars.selectors as cs
import pytest
import vl_convert

import polars_fe as fe
from tests.plot.reading import drawn, texts


@pytest.fixture(scope="module")
def charts(loans, card):
    numbers = ["debt", "age"]
    steps = (
        fe.Pipeline().select_variance(numbers).impute_mean("debt").reduce_pca(numbers, components=2).fit(loans).steps
    )
    plot = loans.fe.plot
    return {
        "missing": plot.missing(),
        "histograms": plot.distribution("debt", by="bad"),
        "box": plot.box("age"),
        "grid": plot.scatter("debt", "age"),
        "correlations": plot.correlations(cs.numeric()),
        "bins": card.steps[0].plot("job"),
        "points": card.steps[1].plot(),
        "scores": steps[0].plot(),
        "scree": steps[2].plot(),
    }


def inks(chart):
    """What is written and filled, wherever it is. A legend's gradient has another id in each drawing."""
    marks = [each for each in drawn(chart).iter() if each.tag.endswith(("}text", "}path"))]
    return {(each.text, each.get("fill"), each.get("font-size")) for each in marks if each.get("fill", "")[:3] != "url"}


def test_combined_charts_keep_their_own_labels_colours_and_axes(charts):
    together = alt.hconcat(*charts.values())
    assert set().union(*map(inks, charts.values())) == inks(together)


@pytest.mark.parametrize("name", ["histograms", "box", "bins", "points"])
def test_the_next_chart_does_not_join_a_charts_panels(charts, name):
    assert len((charts[name] | charts["missing"]).hconcat) == 2
    first, _ = (charts[name] & charts["missing"]).vconcat
    assert first.to_dict() == charts[name].to_dict()


def test_a_chart_takes_a_layer_of_the_users(loans):
    note = alt.Chart().mark_text(text="limit").encode(x=alt.datum(2))
    assert "limit" in texts(loans.fe.plot.distribution("debt") + note)


def test_no_title_is_pasted_into_an_expression(charts):
    compiled = vl_convert.vegalite_to_vega(alt.vconcat(*charts.values()).to_dict())
    assert "'description'" not in str(compiled)
