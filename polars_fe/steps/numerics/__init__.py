"""Methods that several families of verbs share: draws, folds, correlations, neighbours and estimators."""
