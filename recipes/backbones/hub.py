"""Files from the Hugging Face Hub, from its local cache when they are there."""

from pathlib import Path

import huggingface_hub

from recipes.errors import UserError


def fetch(repository: str, filename: str) -> Path:
    """The local path of one file of a model. A cached file costs no request."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, filename)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:
        raise UserError(
            f"Cannot download {filename} of {repository} from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the connection, or train from "
            "random weights with model.pretrained=false."
        ) from error
