"""Default scorecards on held-out rows, beside optbinning's: AUC and calibration slope, on small and large samples.

The slope is that of a logistic regression of the outcomes on the predicted log-odds. Under 1, a card is overconfident.
"""

import warnings
from collections.abc import Callable

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe

SPLITS, SMALL, LARGE_SHARE = 5, 1000, 0.7

# From the training rows, which have the target `y`, and other rows, to the probabilities of those.
Card = Callable[[pl.DataFrame, pl.DataFrame], np.ndarray]


def our_card(train: pl.DataFrame, test: pl.DataFrame, **options: None) -> np.ndarray:
    pipe = fe.Pipeline(target="y").bin_optimal(cs.all(), output="woe").scorecard(**options)
    return pipe.fit(train, progress=False).transform(test)["probability"].to_numpy()


def textbook_card(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    return our_card(train, test, folds=None)


def peer_card(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression

    names = train.drop("y").columns
    old, new = (
        each[names].to_pandas().astype(dict.fromkeys(train.select(cs.string()).columns, object))
        for each in (train, test)
    )
    binning = BinningProcess(names, categorical_variables=train.select(cs.string()).columns).fit(
        old, train["y"].to_numpy()
    )
    old, new = (binning.transform(each, metric_missing="empirical") for each in (old, new))
    return LogisticRegression(max_iter=1000).fit(old, train["y"].to_numpy()).predict_proba(new)[:, 1]


CARDS: dict[str, Card] = {"polars_fe": our_card, "`folds=None`": textbook_card, "optbinning": peer_card}


def held_out(card: Card, frame: pl.DataFrame, rows: int) -> tuple[float, float]:
    """The mean AUC and slope over the splits, each trained on so many rows and judged on the rest."""
    from scipy.special import logit
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    figures = []
    for seed in range(SPLITS):
        shuffled = frame[np.random.default_rng(seed).permutation(frame.height)]
        with warnings.catch_warnings(action="ignore"):
            log_odds = logit(card(shuffled[:rows], shuffled[rows:]).clip(1e-12, 1 - 1e-12))
        outcomes = shuffled["y"][rows:].to_numpy()
        slope = LogisticRegression(C=1e9).fit(log_odds[:, None], outcomes).coef_.item()
        figures.append((roc_auc_score(outcomes, log_odds), slope))
    auc, slope = np.mean(figures, axis=0)
    return float(auc), float(slope)


def print_cards(tables: dict[str, pl.DataFrame]) -> None:
    print(f"\n| table | training rows | {' | '.join(f'{name}: AUC, slope' for name in CARDS)} |\n" + "|---" * 5 + "|")
    for name, frame in tables.items():
        large = int(LARGE_SHARE * frame.height)
        for rows in [SMALL, large] if large > SMALL else [large]:
            cells = ["{:.4f}, {:.2f}".format(*held_out(card, frame, rows)) for card in CARDS.values()]
            print(f"| {name} | {rows:,} | {' | '.join(cells)} |", flush=True)
