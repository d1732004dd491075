"""Which images are copies of each other: the same file, or one that was resized or recompressed.

Each image is reduced to a thumbnail. A k-d tree on the thumbnails' lowest frequencies proposes
neighbours, as a perceptual hash would, and the whole thumbnails then decide. A hash of 64 bits
alone would merge aligned faces and eye patches.
"""

import hashlib

import numpy as np
from PIL import Image

SIDE = 16
LENGTH = SIDE * SIDE + 12  # Grey pixels, then the colours of the four quarters.
_NEIGHBOURS = 12
_FREQUENCIES = 4
# In grey levels: the root mean square of a copy's differences, and the largest.
_MEAN, _LARGEST = 3.0, 12
# The same as a share of the image's own contrast, so that plain images must be nearly equal.
_OF_CONTRAST = 0.3
_CHUNK = 4096


def thumbnail(image: Image.Image) -> bytes:
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2)
    return small.convert("L").tobytes() + small.reduce(SIDE // 2).tobytes()


def unlike_all(hashes: np.ndarray) -> np.ndarray:
    """Thumbnails of noise, so that only identical files are copies, now and in later checks."""
    noise = b"".join(hashlib.shake_128(text.encode()).digest(LENGTH) for text in hashes)
    return np.frombuffer(noise, "uint8").reshape(-1, LENGTH)


def find_copies(hashes: np.ndarray, thumbnails: np.ndarray | None) -> np.ndarray:
    """A number for each image, shared by its copies. One with an empty hash was not read."""
    # Imported here, as predicting need not wait for them.
    from scipy import sparse

    count, read = len(hashes), np.flatnonzero(hashes != "")
    first: dict[object, int] = {}
    pairs = [(read, np.array([first.setdefault(hashes[i], i) for i in read.tolist()], int))]
    if thumbnails is not None and len(read):
        equal = np.array([first.setdefault(thumbnails[i].tobytes(), i) for i in read.tolist()])
        distinct = np.unique(equal)
        near, other = _near_pairs(thumbnails[distinct])
        pairs += [(read, equal), (distinct[near], distinct[other])]
    a, b = (np.concatenate(ends) for ends in zip(*pairs, strict=True))
    links = sparse.coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def _near_pairs(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy import fft, spatial

    count, cosines = len(thumbnails), fft.dct(np.eye(SIDE), norm="ortho", axis=0)[:_FREQUENCIES]
    basis = np.kron(cosines, cosines).T.astype("float32") / SIDE  # Distances are then in levels.
    starts = range(0, count, _CHUNK)
    points = np.concatenate([thumbnails[i : i + _CHUNK, : SIDE**2] @ basis for i in starts])
    tree, found = spatial.KDTree(points, balanced_tree=False), []
    for start in starts:
        part = points[start : start + _CHUNK]
        neighbours = tree.query(part, _NEIGHBOURS, distance_upper_bound=_MEAN)[1]
        rows = np.arange(start, start + len(part))[:, None]
        row, column = np.nonzero((neighbours < count) & (neighbours != rows))
        a, b = row + start, neighbours[row, column]
        own = thumbnails[a].astype("float32")
        difference = np.abs(own - thumbnails[b])
        grey, colours = difference[:, : SIDE**2], difference[:, SIDE**2 :]
        allowed = np.minimum(_MEAN, _OF_CONTRAST * own[:, : SIDE**2].std(axis=1))
        alike = np.sqrt(np.square(grey).mean(axis=1)) <= allowed
        alike &= (grey.max(axis=1, initial=0) <= _LARGEST) & (colours.max(axis=1, initial=0) <= 4)
        found.append((a[alike], b[alike]))
    return np.concatenate([a for a, _ in found]), np.concatenate([b for _, b in found])
