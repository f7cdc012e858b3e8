"""The verbs, a module or package per family."""
