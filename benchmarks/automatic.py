"""The held-out error of models on the features of `fe.auto`, beside skrub's `TableVectorizer`."""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.trial import error_of_line, error_of_trees, from_r, split

MOST_ROWS = 20_000
col = pl.col


class Task(NamedTuple):
    target: pl.Expr
    left_out: tuple[str, ...] = ()
    """Columns that are known only with the target, so that neither side is judged on leaks."""


TUNED = {
    "modeldata/hotel_rates": Task(col("avg_price_per_room")),
    "modeldata/ames": Task(col("Sale_Price").log()),
    "modeldata/Sacramento": Task(col("price").log()),
    "modeldata/wa_churn": Task(col("churn") == "Yes"),
    "openintro/nycflights": Task(col("arr_delay") > 15, ("dep_delay", "dep_time", "arr_time", "air_time")),
    "openintro/email": Task(col("spam")),
    "dslabs/movielens": Task(col("rating")),
    "dplyr/storms": Task(col("pressure"), ("wind", "category")),
}
REPORTED = {
    "modeldata/lending_club": Task(col("Class") == "bad"),
    "modeldata/taxi": Task(col("tip") == "no"),
    "modeldata/tate_text": Task(col("year"), ("id",)),
    "modeldata/stackoverflow": Task(col("Salary")),
    "carData/MplsStops": Task(col("personSearch") == "YES", ("vehicleSearch",)),
    "openintro/mn_police_use_of_force": Task(col("subject_injury") == "Yes"),
    "openintro/loans_full_schema": Task(
        col("annual_income").log1p(), ("debt_to_income", "annual_income_joint", "debt_to_income_joint")
    ),
    "openintro/fastfood": Task(col("sodium")),
    "dslabs/polls_us_election_2016": Task(col("rawpoll_clinton"), ("adjpoll_clinton",)),
    "ggplot2movies/movies": Task(col("rating"), tuple(f"r{number}" for number in range(1, 11))),
    "ggplot2/txhousing": Task(col("median").log()),
    "stevedata/gss_wages": Task(col("realrinc").log()),
}
Halves = tuple[pl.DataFrame, pl.DataFrame]


def halves_of(name: str, task: Task, seed: int) -> Halves:
    frame = from_r(name).with_columns(y=task.target.cast(pl.Float64)).filter(col("y").is_finite())
    frame = frame.drop(task.target.meta.output_name(), *task.left_out)
    return split(frame.sample(min(frame.height, MOST_ROWS), seed=0), seed=seed)


def ours(train: pl.DataFrame, test: pl.DataFrame, model: str) -> Halves:
    pipe = fe.auto(train, target="y", model=model)
    return pipe.fit_transform(train, progress=False)[*pipe.features, "y"], pipe.transform(test)[*pipe.features, "y"]


def skrub_features(train: pl.DataFrame, test: pl.DataFrame, model: str) -> Halves:
    """For a linear model, with the fill and scaling of skrub's own `tabular_pipeline`."""
    import skrub
    from sklearn.linear_model import Ridge

    vectorizer = skrub.TableVectorizer(high_cardinality=skrub.StringEncoder(random_state=0))
    if model == "linear":
        vectorizer = skrub.tabular_pipeline(Ridge())[:-1].set_params(tablevectorizer__high_cardinality__random_state=0)
    made = vectorizer.fit_transform(train.drop("y")), vectorizer.transform(test.drop("y"))
    first, second = (
        pl.DataFrame(np.asarray(x, float)).with_columns(rows["y"]) for x, rows in zip(made, (train, test), strict=True)
    )
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.automatic", description=__doc__)
    parser.add_argument("--tuned", action="store_true", help="use the tables that the recipes were tuned on")
    parser.add_argument("--splits", type=int, default=5, help="the number of random splits whose errors are averaged")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| table | trees: skrub | `fe.auto` | change | linear: skrub | `fe.auto` | change |", "|---" * 7 + "|", sep="\n"
    )
    changes = []
    for name, task in (TUNED if arguments.tuned else REPORTED).items():
        splits, cells = [halves_of(name, task, seed) for seed in range(arguments.splits)], []
        for model, error in [("trees", error_of_trees), ("linear", error_of_line)]:
            theirs, own = (
                np.mean([error(*features(*halves, model), "y") for halves in splits])
                for features in (skrub_features, ours)
            )
            changes.append(own / theirs - 1)
            cells += [f"{theirs:.4g}", f"{own:.4g}", f"{changes[-1]:+.1%}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"| mean | | | {np.mean(changes[::2]):+.1%} | | | {np.mean(changes[1::2]):+.1%} |")


if __name__ == "__main__":
    main()
