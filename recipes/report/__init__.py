"""The evaluation report, made from plain NumPy arrays.

- `evidence`: what a model did on one split.
- `summary`: the numbers of `metrics.json`. It loads no plotting library.
- `page`: `report.html`.
- `plots`: each figure of the page, for notebooks.
"""
