"""Runs folds, seeds, methods or a paper's table, and compares them. The same command resumes.

usage: keras-poe sweep --experiment=NAME[,NAME] --model_dir=DIR [--seeds=3]
       keras-poe sweep --table=NAME[,NAME] --model_dir=DIR [--data=labels.csv --targets=age]
       keras-poe sweep --data=labels.csv --targets=age --model_dir=DIR --folds=5 --heads=coral,corn
"""

from absl import flags

from keras_poe import console
from recipes import cli, config_flags
from recipes.sweeps import tables
from recipes.sweeps.plan import Plan

MAX_REPEATS = 1_000


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder for runs and tables.", values, required=True)
    config_flags.define(values)
    flags.DEFINE_list("table", None, "Tables of the papers, from `keras-poe list`.", values)
    flags.DEFINE_list("heads", None, "Methods to compare, such as ranking,corn.", values)
    flags.DEFINE_multi_string("vary", [], "A setting's values to compare: a.b=1,2,5.", values)
    folds = "Cross-validate --data in so many folds, or run so many of a protocol's."
    flags.DEFINE_integer("folds", None, folds, 1, MAX_REPEATS, values)
    flags.DEFINE_integer("seeds", 1, "The number of seeds for each fold.", 1, MAX_REPEATS, values)
    flags.DEFINE_list("metrics", [], "Further columns, such as accuracy,spearman.", values)


def run(values: flags.FlagValues) -> None:
    plan = Plan(values)
    console.load_tensorflow()
    from recipes.sweeps.runner import Runner

    runner = Runner(plan, values.folds or 0, values.seeds)
    outcomes = runner.run()
    if runner.is_chief:
        for comparison in plan.comparisons:
            print(tables.write(comparison, outcomes, plan.folder, values.metrics))
        print(f"The runs, and each table as JSON and Markdown, are in {plan.folder}")


if __name__ == "__main__":
    cli.run_module("sweep")
