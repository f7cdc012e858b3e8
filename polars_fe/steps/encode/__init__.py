"""Turning levels into numbers."""
