"""Where a fit may hand its reading to other machines."""

from typing import Any

Cluster = Any
