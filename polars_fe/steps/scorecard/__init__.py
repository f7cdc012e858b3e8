"""Scorecards: a logistic regression on weights of evidence, written as points per bin."""
