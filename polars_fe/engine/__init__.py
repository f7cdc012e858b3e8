"""Chains of steps: lineage and labels, fitting, scoring and history."""
