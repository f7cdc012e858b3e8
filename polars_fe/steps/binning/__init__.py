"""Binning. A column is counted, a method finds where to cut the counts, and the parts become bins.

To follow a fit, start at `BinningStep.learn` in `base`. `binner` adds the cutting of numbers, and the outputs.

- The verbs are in `unsupervised`, `supervised`, `pairs` and `joint`, whose smooth model is in `joint_model`.
  `stability` has the bins of the PSI.
- `settings` reads the cuts, special codes and merges that a user gives.
- `sheet` writes the bins for a spreadsheet and reads them back, each cell through `sheet_values`.
- `tally` counts a column: into one of the `tables` if it has few values, and otherwise as `sorted_rows` or in `cells`.
- `evidence` computes rates, WOE and IV from counts, and `folds` gives a scorecard the WOE out of fold.
- `pooling`, `limits` and `search` serve the methods that look at the target.
- `partitions` holds the cuts or groups, `labels` names them, and `bins` is what a fit keeps.
"""
