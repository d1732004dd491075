"""Writes the report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import dataclasses

import jinja2

from keras_poe.evaluation.evidence import Evidence
from keras_poe.evaluation.summary import summarize
from keras_poe.report import gallery, groups, headline
from keras_poe.report.embed import page_style
from keras_poe.report.sections import sections
from keras_poe.text import counted


def render(evidence: Evidence) -> str:
    """The text of `report.html`, to be saved as UTF-8."""
    targets = {
        name: dataclasses.replace(target, unit=target.unit or "grades")
        if target.level_names
        else target
        for name, target in evidence.targets.items()
    }
    evidence = dataclasses.replace(evidence, targets=targets)
    summary = summarize(evidence)
    with page_style():
        drawn = list(sections(evidence, summary))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_poe.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        evidence=evidence,
        examples=counted(len(evidence.names), "example"),
        cards={
            name: headline.target_cards(target, summary["targets"][name])
            for name, target in targets.items()
        },
        joint_cards=headline.joint_cards(evidence),
        tables=headline.tables(evidence, summary),
        findings=summary["findings"],
        groups=list(groups.tables(summary)),
        suspects=gallery.suspects(evidence),
        sections=drawn,
        strips=gallery.strips(evidence),
    )
    # File names that are not UTF-8 reach Python as lone surrogates, which cannot be saved.
    return page.encode("utf-8", "replace").decode("utf-8")
