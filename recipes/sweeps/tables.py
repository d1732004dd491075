"""A comparison's results beside the published ones: as text, Markdown and JSON."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_poe import files
from recipes.experiments.experiment import Figure
from recipes.sweeps import scores, text
from recipes.sweeps.plan import Comparison, Line
from recipes.sweeps.scores import Outcome, Outcomes

FORMAT_VERSION = 1


@dataclasses.dataclass
class _Result:
    line: Line
    outcomes: list[Outcome]
    measured: dict[str, Figure]
    counted: int
    diverged: int

    @classmethod
    def of(cls, line: Line, outcomes: Outcomes) -> "_Result":
        parts = [outcomes[path] for path in dict.fromkeys(v.path for v in line.variants)]
        runs = [scores.mean_scores([o.scores for o in run]) for run in zip(*parts, strict=True)]
        good = [run for run in runs if run]
        flat = [outcome for part in parts for outcome in part]
        return cls(line, flat, scores.summarize(good), len(good), len(runs) - len(good))


def write(comparison: Comparison, outcomes: Outcomes, folder: Path, more: Sequence[str]) -> str:
    """Saves the table in `folder`, and returns it as text. `more` names further metrics."""
    results = [_Result.of(line, outcomes) for line in comparison.lines]
    notes = [*comparison.notes, *_notes(results, more)]
    cells = _cells(results, more)
    content = {
        "format_version": FORMAT_VERSION,
        "title": comparison.title,
        "notes": notes,
        "rows": [_record(result, folder) for result in results],
    }
    files.write_json(folder / f"{comparison.name}.json", content)
    blocks = [
        f"# {text.escaped(comparison.title)}",
        text.markdown(cells),
        *map(text.escaped, notes),
    ]
    files.write_text(folder / f"{comparison.name}.md", "\n\n".join(blocks) + "\n")
    title, *notes = map(text.printable, (comparison.title, *notes))
    return "\n".join([title, "", text.aligned(cells), "", *notes, ""])


def _cells(results: list[_Result], more: Sequence[str]) -> list[list[str]]:
    units = {
        t: unit for r in results for outcome in r.outcomes for t, unit in outcome.units.items()
    }
    published = [metric for result in results for metric in result.line.published]
    wanted = [*(m for m in published if "/" not in m), "mae", *scores.JOINT, *more]
    metrics = []
    for metric in dict.fromkeys(wanted):
        metrics += [f"{metric}/{target}" for target in units] if len(units) > 1 else []
        # A mean over targets means nothing if their units differ.
        metrics += [metric] if len(set(units.values())) < 2 or metric in published else []
    columns = [["", *(r.line.label for r in results)], ["Runs", *map(_runs, results)]]
    ours = [result.measured for result in results]
    measured = {metric for figures in ours for metric in figures}
    for metric in sorted(metrics, key=lambda metric: metric not in measured):
        name, is_measured = text.heading(metric), metric in measured
        if is_measured:
            is_mean = len(units) > 1 and f"{metric}/{next(iter(units))}" in measured
            columns.append([f"mean {name}" if is_mean else name, *_column(metric, ours)])
        if metric in published:
            theirs = _column(metric, [result.line.published for result in results], True)
            columns.append(["published" if is_measured else f"published {name}", *theirs])
    return [list(row) for row in zip(*columns, strict=True)]


def _column(
    metric: str, rows: Sequence[Mapping[str, Figure]], published: bool = False
) -> list[str]:
    return [text.figure(metric, row[metric], published) if metric in row else "" for row in rows]


def _runs(result: _Result) -> str:
    return f"{result.counted}{f' (+{result.diverged} diverged)' if result.diverged else ''}"


def _notes(results: list[_Result], more: Sequence[str]) -> list[str]:
    notes = ["Scores are on test data; ± is the sample standard deviation over folds and seeds."]
    if any(result.diverged for result in results):
        notes.append("Diverged runs are left out of the means, which flatters their rows.")
    known = dict.fromkeys(key for result in results for key in result.measured)
    if absent := [metric for metric in more if metric not in known]:
        others = ", ".join(key for key in known if "/" not in key)
        notes.append(f"No row has {', '.join(absent)}. The metrics are: {others}.")
    of_data = (note for r in results for outcome in r.outcomes for note in outcome.notes)
    return [*notes, *dict.fromkeys(of_data)]


def _record(result: _Result, folder: Path) -> dict[str, Any]:
    return {
        "label": result.line.label,
        "measured": {metric: figure._asdict() for metric, figure in result.measured.items()},
        "published": {metric: figure._asdict() for metric, figure in result.line.published.items()},
        "runs": [
            {
                "folder": outcome.path.relative_to(folder).as_posix(),
                "diverged": not outcome.scores,
                "scores": outcome.scores,
            }
            for outcome in result.outcomes
        ],
    }
