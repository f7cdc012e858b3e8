"""Binning. A column is counted, a method finds where to cut the counts, and the parts become bins.

To follow a fit, start at `BinningStep.learn` in `base`.

- The verbs are in `unsupervised`, `supervised` and `pairs`. `stability` has the bins of the PSI.
- `settings` reads the cuts, special codes and merges that a user gives.
- `tally` counts a column, and `evidence` computes rates, WOE and IV from counts.
- `pooling`, `limits` and `search` serve the methods that look at the target.
- `partitions` holds the cuts or groups, `labels` names them, and `bins` is what a fit keeps.
"""
