"""Methods that several families of verbs share: correlations, whitening, neighbours, forests and folds."""
