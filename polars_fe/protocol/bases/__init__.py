"""Bases that carry what verbs share, so that a verb is one small class."""
