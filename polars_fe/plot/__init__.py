"""Altair charts of frames and of fitted steps, and the report page. Needs the extra `plot`."""

from polars_fe.errors import optional

optional("altair", extra="plot")
