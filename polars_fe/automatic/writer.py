"""Writing the pipeline of `fe.auto`: the verbs for each kind of column and of model."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, Literal

import polars as pl
import polars.selectors as cs

from polars_fe.automatic.calendar import DAYS_OF_CYCLE, GENERATION, parts_of
from polars_fe.automatic.findings import Finding
from polars_fe.automatic.target import Target
from polars_fe.columns.dtypes import DATES, kind_of
from polars_fe.columns.names import free_name, quoted_name
from polars_fe.errors import FeatureError
from polars_fe.evaluation.kinds import FEW_LEVELS, GAP_WORDS
from polars_fe.pipeline import Pipeline
from polars_fe.steps.clean.columns import plain_names

Model = Literal["trees", "linear", "scorecard"]

_ROWS_TO_A_CURVE = 30
_FEWEST_TO_BEND = 6
_ROWS_TO_A_LEVEL = 10
_MOST_INDICATORS = 200
_MOST_COUNTED = 31
_MANY_ROWS = 1000
_MOST_ROWS_JOINTLY = 100_000
"""Smoothing matters less as rows grow, but a card on `bin_joint` still takes several times as long."""
_WORTH_A_MEAN = 0.03
_FEWEST_TO_AVERAGE = 10
_MOST_AVERAGED = 8
_MOST_DATES_PAIRED = 4
_CYCLES = ("month", "weekday", "hour")
_LEFT_OUT = ("constant", "id", "leak", "calendar", "unusable")


class PipelineWriter:
    """Adds steps to a pipeline for the findings. Columns that get one verb with the same options share a step."""

    def __init__(
        self,
        pipe: Pipeline,
        findings: Sequence[Finding],
        target: Target | None,
        taken: set[str],
        rows: int,
        model: Model,
    ) -> None:
        self.pipe, self._target, self._taken, self._rows, self._model = pipe, target, taken, rows, model
        self.actions: dict[str, list[str]] = defaultdict(list)
        """For each input, the verbs that it meets."""
        self._inputs: dict[str, list[str]] = {each.name: [each.name] for each in findings}
        self._findings = list(findings)

    def written(self, time: Finding | None, parties: Sequence[str]) -> Pipeline:
        """The whole pipeline. `parties` are ids that repeat, which stay until the last step that deals folds."""
        left_out = [f"{each.name!r} ({each.reason})" for each in self._of_kind(*_LEFT_OUT)]
        self._apply("drop", [each for each in self._of_kind(*_LEFT_OUT) if each.name not in parties])
        self._findings = self._of_kind("quantitative", "qualitative", "text", "time")
        self._read(time)
        if not any(each.kind != "text" or self._model != "scorecard" for each in self._findings):
            problem = f"no column can be a feature{': ' if left_out else ''}{', '.join(left_out[:5])}"
            raise FeatureError(f"{problem}; add columns, or say what one is with `kinds`")
        {"trees": self._for_trees, "linear": self._for_linear, "scorecard": self._for_scorecard}[self._model]()
        for name in parties:
            self.actions[name] = ["declared in `ids`"]
        if self._model != "scorecard":
            self.pipe = (self.pipe.drop(parties) if parties else self.pipe).clean_names(cs.all())
        return self.pipe

    def _read(self, time: Finding | None) -> None:
        """Parse text, and make numbers and levels of times."""
        if self._target is not None and self._target.parsing:
            self._parse([Finding(self._target.name, "quantitative", "", pl.Float64(), self._target.parsing)])
        for group, step in _grouped([(each, each.respelling) for each in self._findings if each.respelling]):
            self._apply("clean_text", group, lowercase=step.lowercase)
        in_utc = self._parse([*self._findings, *([time] if time else [])])
        times = self._of_kind("time")
        self._findings = [each for each in self._findings if each.kind != "time"]
        clock = [time] if time is not None and time.kind == "time" else []
        for each in [*clock, *times]:
            # New rows are all later than the time, and a card must last for years.
            self._take_apart(each, with_year=each not in clock and self._model != "scorecard")
        if time is not None and time.name in in_utc:  # It orders the rows, so it must end as the instant.
            instant = quoted_name(in_utc[time.name])
            self.pipe = self.pipe.derive({time.name: f"coalesce({instant}, {quoted_name(time.name)})"})
        self._count_days([each for each in times if each.dtype != pl.Time], clock, in_utc)
        if spent := [*(each.name for each in times), *in_utc.values()]:
            self.pipe = self.pipe.drop(spent)
        self._note("drop", [each for each in times if not self.actions[each.name]])

    def _parse(self, columns: Sequence[Finding]) -> dict[str, str]:
        """Add the parsers. Times with offsets become local times, and it returns the names of their copies in UTC."""
        parsed = [(each, each.parsing) for each in columns if each.parsing]
        for group, zeros in _grouped([(each, parsing.zeros) for each, parsing in parsed if parsing.zeros]):
            self._apply("map_values", group, mapping=dict.fromkeys(zeros, "0"))
        # One column's typing error may be another's value.
        for group, words in _grouped([(each, parsing.unreadable) for each, parsing in parsed]):
            self._apply("set_missing", group, values=[*GAP_WORDS, *words])
        in_utc: dict[str, str] = {}
        for group, how in _grouped([(each, (how.verb, how.options, how.has_offsets)) for each, how in parsed]):
            verb, options, has_offsets = how
            if has_offsets:
                copies = self._add_beside(verb, group, "_utc", **options)
                in_utc |= {each.name: copy.name for each, copy in zip(group, copies, strict=True)}
                options = {**options, "local": True}
            self._apply(verb, group, **options)
        return in_utc

    def _for_trees(self) -> None:
        if decimals := [
            each for each in self._of_kind("quantitative") if each.dtype.is_decimal()
        ]:  # No booster reads them.
            self.pipe = self.pipe.derive({each.name: _as_float(each.name) for each in decimals})
            self._note("derive", decimals)
        levels = self._levels()
        many = [each for each in levels if each.distinct > FEW_LEVELS]
        # Trees would learn the noise of a weak column's means.
        self._summarize(many, [each for each in many if each.strength >= _WORTH_A_MEAN])
        self._encode_spelling(many)
        self._set_apart([each for each in many if not _is_text(each)])
        numbered = [each for each in levels if _is_flag(each) or (each in many and not _is_text(each))]
        self._apply("encode_ordinal", numbered)
        self._indicators([each for each in levels if 2 < each.distinct <= FEW_LEVELS])

    def _set_apart(self, columns: Sequence[Finding]) -> None:
        """Let a tree single out a level in a few splits: by the bits of its number, and by its means of the numbers."""
        numbers = [each for each in self._of_kind("quantitative") if each.distinct > _FEWEST_TO_AVERAGE]
        for key in [each for each in columns if each.distinct <= self._rows / 2]:
            free = [each for each in numbers if f"{each.name}_mean_by_{key.name}" not in self._taken]
            self._apply("group_stats", free[:_MOST_AVERAGED], by=key.name, noted=False)
            self._note("group_stats", [key] if free else [])
        self._add_beside("encode_binary", columns, "_bit")

    def _for_linear(self) -> None:
        numbers, levels = self._of_kind("quantitative"), self._levels()
        self._search([*numbers, *levels])
        self._add_curves(numbers)
        many = [each for each in levels if each.distinct > FEW_LEVELS]
        rare = max(_ROWS_TO_A_LEVEL / self._rows, 1 / _MOST_INDICATORS)
        self._apply("encode_onehot", self._add_beside("encode_rare", many, "_is", rare=rare))
        if stems := self._summarize(many, many):
            self.pipe = self.pipe.scale_standard(cs.starts_with(*stems))
        self._encode_spelling(many)
        self._apply("drop", [each for each in many if not _is_text(each)], noted=False)
        self._indicators([each for each in levels if each.distinct <= FEW_LEVELS])
        self.pipe = self.pipe.impute_constant(cs.float(), value=0)

    def _search(self, columns: Sequence[Finding]) -> None:
        """Add a search for formulas, since a linear model has no interactions of its own."""
        if self._target is None or self._target.labels.kind == "classes" or len(columns) < 2 or self._rows < _MANY_ROWS:
            return
        name = "search"
        while any(each.startswith(name) for each in self._taken):
            name = f"_{name}"
        self._prepare_target()
        self._apply("derive_search", columns, name=name)
        found = cs.starts_with(name) & cs.float()
        self.pipe = self.pipe.scale_quantile(found).impute_median(found).derive_splines(found)
        self.pipe = self.pipe.encode_onehot(cs.starts_with(name) & cs.string())

    def _add_curves(self, numbers: Sequence[Finding]) -> None:
        """Fill, tame and scale numbers, and add their curves."""
        with_gaps = [each for each in numbers if each.has_gaps and f"{each.name}_missing" not in self._taken]
        self._apply("flag_missing", with_gaps)
        counts = [each for each in numbers if each.dtype.is_integer() and 2 < each.distinct <= _MOST_COUNTED]
        if self._rows >= max(_MANY_ROWS, _ROWS_TO_A_CURVE * sum(each.distinct for each in counts)):
            self._apply("encode_onehot", counts, suffix=self._free_suffix(counts, "_is"))
        self._apply("outlier_clip", numbers, method="quantile", quantiles=(0.001, 0.999))
        self._apply("impute_median", numbers)
        skewed = [each for each in numbers if each.is_skewed and each.distinct > 2]
        tamed = self._add_beside("scale_yeojohnson", skewed, "_power")
        curved = [each for each in [*numbers, *tamed] if each.distinct >= _FEWEST_TO_BEND and each not in skewed]
        curved = [each for each in curved if f"{each.name}_spline_0" not in self._taken]
        if self._rows >= _ROWS_TO_A_CURVE * len(curved):
            self._apply("derive_splines", curved, knots=8 if self._rows >= _MANY_ROWS else 5)
        self._apply("scale_standard", numbers)

    def _for_scorecard(self) -> None:
        self._apply("drop", self._of_kind("text"))
        self._findings = self._of_kind("quantitative", "qualitative")
        # A bureau's score must make room for the card's.
        for place, each in enumerate(self._findings):
            if each.name.lower() in ("score", "probability"):
                name = self._new_column(
                    free_name(f"{each.name}_input", self._taken), [each], each.dtype, each.distinct
                ).name
                self.pipe = self.pipe.derive({name: quoted_name(each.name)}).drop(each.name)
                self._findings[place] = each._replace(name=name)
        codes = [each.name for each in self._levels() if each.distinct > 2 and _may_pass_for_numbers(each)]
        names = [each.name for each in self._findings]
        renaming = plain_names(names, [*names, *self.pipe._recipe.declared.names])
        codes = [renaming.get(name, name) for name in codes]
        # Whole weights may be those of a sample. `bin_joint` would take them for rows, and smooth too little.
        is_weighted = self.pipe._recipe.declared.weight is not None
        is_joint = len(names) > 1 and _MANY_ROWS <= self._rows <= _MOST_ROWS_JOINTLY and not is_weighted
        binner = "bin_joint" if is_joint else "bin_optimal"
        binned = getattr(self.pipe.clean_names(cs.all()), binner)(cs.all(), output="woe", categorical=codes)
        self.pipe = binned.scorecard(select="stepwise")
        for verb in (binner, "scorecard"):
            self._note(verb, self._findings)

    def _levels(self) -> list[Finding]:
        """Encode the lists of tags, and return the other columns of levels."""
        levels = self._of_kind("qualitative", "text")
        self._apply("encode_tags", [each for each in levels if each.dtype == pl.List])
        return [each for each in levels if each.dtype != pl.List]

    def _indicators(self, columns: Sequence[Finding]) -> None:
        """A column for each level, unless a name would be taken twice."""
        clear, clashing = list[Finding](), list[Finding]()
        for each in columns:
            names = {f"{each.name}_{level}" for level in each.levels}
            (clear if self._taken.isdisjoint(names) else clashing).append(each)
            self._taken |= names
        self._apply("encode_ordinal", clashing)
        self._apply("encode_onehot", clear)

    def _summarize(self, columns: Sequence[Finding], by_target: Sequence[Finding]) -> list[str]:
        """Add each level's share of the rows and its mean target, if levels repeat. It gives the names' stems."""
        repeating = [each for each in columns if each.distinct <= self._rows / 2]
        made = self._add_beside("encode_frequency", repeating, "_share")
        by_target = [each for each in by_target if each in repeating]
        if self._target is not None and by_target:
            self._prepare_target()
            made += self._add_beside("encode_target", by_target, "_mean")
        return [each.name for each in made]

    def _encode_spelling(self, columns: Sequence[Finding]) -> None:
        """Encode text by its spelling. The new columns get a suffix if a name such as `job_1` is taken."""
        texts = [each for each in columns if _is_text(each)]
        stems = {found[1] for name in self._taken if (found := re.fullmatch(r"(?s)(.*)_\d+", name))}
        clashing = [each for each in texts if each.name in stems]
        self._apply("encode_ngrams", [each for each in texts if each not in clashing])
        self._add_beside("encode_ngrams", clashing, "_ngram")
        self._apply("drop", clashing, noted=False)

    def _prepare_target(self) -> None:
        """Make floats of a target that is a quantity in integers, which the verbs would take for classes."""
        if self._target is not None and self._target.is_whole:
            self.pipe = self.pipe.derive({self._target.name: _as_float(self._target.name)})
            self._target = self._target._replace(is_whole=False)

    def _take_apart(self, column: Finding, *, with_year: bool) -> None:
        is_date = kind_of(column.dtype) in DATES
        parts = parts_of(column.dtype) + ["year"] * (with_year and is_date)
        if self._model == "scorecard" and is_date:  # Until a cycle has come round, it only counts the time.
            parts = [part for part in parts if _span(column) >= 1.9 * DAYS_OF_CYCLE[part]]
        # A column of that name most likely holds that part already.
        if parts := [part for part in parts if f"{column.name}_{part}" not in self._taken]:
            self._apply("derive_date_parts", [column], parts=parts)
        for part in parts:
            made = self._new_column(f"{column.name}_{part}", [column], pl.Int32(), min(column.distinct, 31))
            is_cycle = part in _CYCLES and self._model != "trees"
            self._findings.append(made._replace(kind="qualitative" if is_cycle else "quantitative"))

    def _count_days(self, columns: Sequence[Finding], clock: Sequence[Finding], in_utc: Mapping[str, str]) -> None:
        """Add the days since 1970 and between two dates. A card has the first only for a lone date, as of birth."""
        dates = [each for each in columns if each.dtype != pl.Duration]
        clock = [each for each in clock if kind_of(each.dtype) in DATES]
        pairs = [(each, now) for each in dates for now in clock]
        if len(dates) <= _MOST_DATES_PAIRED:
            pairs += combinations(dates, 2)
        elif self._model == "scorecard" and not clock:
            latest = max(dates, key=lambda each: each.extent)
            pairs = [(each, latest) for each in dates if each is not latest]
        days = {each.name: _days(in_utc.get(each.name, each.name), each.dtype) for each in [*columns, *clock]}
        formulas = {}

        def add(name: str, formula: str, *sources: Finding) -> None:
            made = self._new_column(
                free_name(name, self._taken), sources, pl.Float64(), max(x.distinct for x in sources)
            )
            formulas[made.name] = formula
            self._findings.append(made)
            self._note("derive", sources)

        for each in columns:
            if self._model != "scorecard" or each.dtype == pl.Duration or (_span(each) > GENERATION and not pairs):
                add(f"{each.name}_days", days[each.name], each)
        for first, second in pairs:
            add(f"{first.name}_to_{second.name}_days", f"{days[second.name]} - {days[first.name]}", first, second)
        if formulas:
            self.pipe = self.pipe.derive(formulas)

    def _add_beside(self, verb: str, columns: Sequence[Finding], ending: str, **options: Any) -> list[Finding]:
        """Apply a verb with a suffix, and return the columns that it adds."""
        suffix = self._free_suffix(columns, ending)
        self._apply(verb, columns, suffix=suffix, **options)
        return [self._new_column(each.name + suffix, [each], each.dtype, each.distinct) for each in columns]

    def _free_suffix(self, columns: Sequence[Finding], suffix: str) -> str:
        while any(name.startswith(each.name + suffix) for each in columns for name in self._taken):
            suffix += "_"
        return suffix

    def _new_column(self, name: str, sources: Sequence[Finding], dtype: pl.DataType, distinct: int) -> Finding:
        self._taken.add(name)
        self._inputs[name] = [root for each in sources for root in self._inputs.get(each.name, [])]
        return Finding(name, "quantitative", "", dtype, None, distinct, any(each.has_gaps for each in sources))

    def _of_kind(self, *kinds: str) -> list[Finding]:
        return [each for each in self._findings if each.kind in kinds]

    def _apply(self, verb: str, columns: Sequence[Finding], *, noted: bool = True, **options: Any) -> None:
        if columns:
            self.pipe = getattr(self.pipe, verb)([each.name for each in columns], **options)
        self._note(verb, columns if noted else [])

    def _note(self, verb: str, columns: Sequence[Finding]) -> None:
        for each in columns:
            for name in self._inputs.get(each.name, [each.name]):
                if verb not in self.actions[name]:
                    self.actions[name].append(verb)


def _grouped(pairs: Sequence[tuple[Finding, Any]]) -> list[tuple[list[Finding], Any]]:
    groups: dict[str, tuple[list[Finding], Any]] = {}
    for finding, key in pairs:
        groups.setdefault(repr(key), ([], key))[0].append(finding)
    return list(groups.values())


def _is_flag(column: Finding) -> bool:
    """Whether a column has two levels, and is not yet a number."""
    return column.distinct <= 2 and not column.dtype.is_numeric()


def _may_pass_for_numbers(column: Finding) -> bool:
    """Whether a binner must be told that a column holds levels."""
    if kind_of(column.dtype) == "text":
        return not column.levels or any(re.search(r"\d", level) for level in column.levels)
    return column.dtype.is_numeric()


def _is_text(column: Finding) -> bool:
    """Whether it is free text. Only that gets n-grams, which cannot be exported."""
    return column.kind == "text"


def _as_float(name: str) -> str:
    return f"cast({quoted_name(name)} as double)"


def _span(dates: Finding) -> float:
    return dates.extent[1] - dates.extent[0]


def _days(name: str, dtype: pl.DataType) -> str:
    name = quoted_name(name)
    if dtype == pl.Duration:
        return f"{name} / interval '1 day'"
    return f"cast({name} as integer)" if dtype == pl.Date else f"date_part('epoch', {name}) / 86400"
