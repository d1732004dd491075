"""The flags of the commands that open a trained model and read a table."""

from typing import Any

from absl import flags

from keras_poe.config import overrides


def define_image_dir(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "image_dir", None, "Where the images are, if not below the label file.", values
    )


def define(values: flags.FlagValues, model: str, data: str, required: bool = False) -> None:
    flags.DEFINE_string("model_dir", None, model, values, required=True)
    flags.DEFINE_string("data", None, data, values, required=required)
    define_image_dir(values)
    flags.DEFINE_string("face_models", None, "Their folder, for `data.crop=face`.", values)
    flags.DEFINE_multi_string(
        "params_override", [], "How to read it: data.columns.image=file.", values
    )


def reading(values: flags.FlagValues) -> dict[str, Any]:
    """The arguments of `Run`'s methods that say how to read --data."""
    settings = [overrides.parse_params(text) for text in values.params_override]
    settings += [{"data.face_models": values.face_models}] if values.face_models else []
    return {
        "image_dir": values.image_dir,
        "settings": {k: v for x in settings for k, v in x.items()},
    }


def read_builder(config: Any) -> Any:
    from recipes.builders import read_builders  # It loads TensorFlow and TFDS.

    return read_builders(config)
