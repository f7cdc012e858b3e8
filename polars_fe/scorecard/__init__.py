"""The scorecard: a logistic regression on WOE columns, written as points for each bin.

- `step` is the verb. Its fit takes the WOE columns that `sources` finds, makes them again out of fold (`cross_fit`),
  chooses among them (`stepwise`) and regresses on them (`logistic`).
- `card` is what the fit keeps: each column's points. `reasons` says which columns cost a row most.
- A fitted card can be changed (`changes`), read from a table (`table`) and run on samples (`samples`).
"""
