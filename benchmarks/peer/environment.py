"""What a measurement ran on."""

from importlib import metadata

LIBRARIES = ("torch", "torchvision", "timm", "dlordinal", "coral-pytorch", "pillow")


def versions() -> dict[str, str]:
    """The installed version of each of the peer's libraries."""
    return {name: metadata.version(name) for name in LIBRARIES}
