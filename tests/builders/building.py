"""Builds data sets for the tests and reads them back."""

import pandas as pd
import tensorflow_datasets as tfds

import tfds_builders


class Built:
    """A prepared data set. `table` has its scalars and `examples` its decoded records, by name."""

    def __init__(self, name, manual_dir, data_dir):
        self.builder = tfds.builder(name, data_dir=data_dir, file_format="array_record")
        assert isinstance(self.builder, tfds_builders.OrdinalBuilder)
        config = tfds.download.DownloadConfig(manual_dir=manual_dir)
        self.builder.download_and_prepare(download_config=config)
        self.notes = " ".join(self.builder.info.metadata["notes"])
        self.skipped = self.builder.info.metadata["skipped"]
        records = [
            {key: _text(value) for key, value in record.items()} | {"split": split}
            for split, source in self.builder.as_data_source().items()
            for record in source
        ]
        self.examples = {record["name"]: record for record in records}
        features = self.builder.info.features
        scalars = [name for name in features if features[name].shape == ()]
        self.table = pd.DataFrame(records, columns=[*scalars, "split"])

    def roles(self, protocol, fold=0):
        """The table with a `role` column."""
        return self.table.assign(role=self.builder.assign(self.table, protocol, fold))


def _text(value):
    return value.decode() if isinstance(value, bytes) else value
