"""Telling the user, as soon as it is clear, that many images are unfamiliar."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_poe.console import log

_MANY = 0.1  # Of the images. About a hundredth are false alarms.
_EARLY = 64  # Images.


def advice(unfamiliar: int, count: int) -> list[str]:
    """One sentence or none."""
    if unfamiliar <= _MANY * count:
        return []
    return [
        f"Unfamiliar images: {unfamiliar:,} of {count:,}. They are unlike those that the model "
        "was trained and calibrated on, so their predictions cannot be trusted, and their "
        "intervals span the scale. Check that they are the right pictures, cropped as in training. "
        "For a new camera or site, label some and run `calibrate` on them, or continue training "
        "with them."
    ]


class Watch:
    """Counts the output `key` over batches, and gives its advice once."""

    def __init__(self, key: str) -> None:
        self.key, self.unfamiliar, self.count, self.said = key, 0, 0, False

    def add(self, result: Mapping[str, Any], usable: Any = slice(None)) -> Mapping[str, Any]:
        if self.count >= _EARLY and self.unfamiliar > 2 * _MANY * self.count:
            self.say(" The rest are still being read.")
        if self.key in result:
            flags = np.asarray(result[self.key])[usable]
            self.unfamiliar, self.count = (
                self.unfamiliar + int((~flags).sum()),
                self.count + len(flags),
            )
        return result

    def say(self, end: str = "") -> None:
        for sentence in [] if self.said else advice(self.unfamiliar, self.count):
            log.warning("%s%s", sentence, end)
            self.said = True
