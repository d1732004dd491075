"""A table to fill: its rows are experiments, or variants of them."""

import dataclasses
from collections.abc import Mapping, Sequence

from recipes.experiments.experiment import Changes, Experiment, Figure


@dataclasses.dataclass(frozen=True)
class Row:
    """
    Attributes:
        experiment: A name, or empty text for the default config.
        variants: Changes to the experiment, which no override undoes. With several, the row's
            score is the mean of theirs.
        data: Which of a table's data sets it is on. A user's data replaces the first.
    """

    label: str
    experiment: str
    published: Mapping[str, Figure]
    variants: Sequence[Changes] = ({},)
    data: str = ""

    @classmethod
    def of(cls, experiment: Experiment) -> "Row":
        return cls(experiment.summary, experiment.name, experiment.published)


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: Sequence[Row]
