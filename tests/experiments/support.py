"""Configs and plans from command-line arguments."""

from absl import flags

from recipes import config_flags, sweep
from recipes.sweeps.plan import Plan


def parsed(*arguments):
    values = flags.FlagValues()
    sweep.define(values)
    values(["keras-poe", "--model_dir=runs", *arguments])
    return values


def config_of(experiment, *arguments):
    return config_flags.resolve(parsed(f"--experiment={experiment}", "--nopretrain", *arguments))


def plan_of(*arguments):
    return Plan(parsed(*arguments))
