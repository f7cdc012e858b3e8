"""The step protocol and everything that verbs share."""
