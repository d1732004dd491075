"""Images without labels, for a student to learn from its teachers."""

import dataclasses

from keras_poe.config.experiment import DataConfig
from keras_poe.console import log
from keras_poe.data import roles
from keras_poe.data.given_splits import read_subjects
from keras_poe.data.labels import read_images
from keras_poe.data.manifest import Schema
from keras_poe.data.opening import open_table
from keras_poe.data.prepared import Prepared
from keras_poe.data.seen import TRAIN, Seen
from keras_poe.data.source import decode
from keras_poe.data.store import Examples
from keras_poe.text import counted, listed


def read_unlabelled(config: DataConfig, data: Prepared) -> Examples:
    """`data.unlabelled`, less the images, copies and subjects that `data` holds out."""
    config = dataclasses.replace(config, path=config.unlabelled, image_dir="")
    schema = Schema(data.scales, data.train.shapes, data.train.preprocessing)
    manifest = read_images(config.path, config, schema)
    table = open_table(config.path, config, labelled=False)
    read_subjects(manifest, table, roles.subject_column(table, config, [], False), config, False)
    manifest.splits[:] = "train"
    examples = decode(manifest, schema.preprocessing, data.examples.store.scratch)
    seen = Seen.of(data.examples.manifest)
    held_out = seen.where(seen.exposures != TRAIN).overlap(examples.manifest).any > 0
    log.info("Learning from %s too.", counted(int((~held_out).sum()), "unlabelled image"))
    if held_out.any():
        count, names = counted(int(held_out.sum()), "other"), listed([*manifest.names[held_out]], 3)
        log.info(
            "Left out %s, as validation or test holds them or their subject: %s.", count, names
        )
    return examples.subset(~held_out)
