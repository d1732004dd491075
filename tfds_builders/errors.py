"""The two ways in which raw data can fall short."""


class MissingData(Exception):
    """Raw data is absent or unusable. The message says what to get and where to put it."""


class Unusable(Exception):
    """One file or row must be left out. The message is the reason it is counted under."""
