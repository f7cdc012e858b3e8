"""Turning levels into numbers: by their place (`codes`), their count (`frequency`) or the target (`target`, `woe`)."""
