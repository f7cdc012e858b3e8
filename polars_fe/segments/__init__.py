"""`fe.segmented`: one step that holds a pipeline for each segment of the rows.

- `state` is what its fit keeps, and finds the segment of each row.
- `step` fits and applies the pipelines.
- `samples` parts a frame by segment, for the calls that describe one pipeline at a time.
"""
