"""Locate and read streamline bundles: a template for all subjects, or files per subject or visit."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np

from ras.arrays import Array
from ras.config.names import format_names, normalise_name
from ras.errors import InputError

BUNDLE_SUFFIXES = (".tck", ".trk")
POINTS_PER_STREAMLINE = 40
MAX_STREAMLINES_PER_BUNDLE = 150


class BundleFile(NamedTuple):
    """The streamline file of one region. It is a template unless `is_subject_specific`."""

    path: Path
    is_subject_specific: bool


class BundleIndex:
    """The bundle files under a directory, laid out as `[SUBJECT/[VISIT/]]REGION.tck` or `.trk`.

    Args:
        directory: The value of `streamlines=`.
        regions: The study's region names.

    Raises:
        InputError: `directory` does not exist, or no file in it is named after a region.
    """

    def __init__(self, directory: Path, regions: Sequence[str]) -> None:
        if not directory.is_dir():
            raise InputError(f"streamlines={directory}: no such directory")
        self._paths = {
            tuple(map(_normalise_path_part, path.relative_to(directory).with_suffix("").parts)): path
            for pattern in ("*", "*/*", "*/*/*")
            for path in sorted(directory.glob(pattern))
            if path.suffix.lower() in BUNDLE_SUFFIXES
        }
        if not {parts[-1] for parts in self._paths} & set(map(_normalise_path_part, regions)):
            raise InputError(
                f"{directory} has no .tck or .trk file named after a region: {format_names(regions, 3)}"
            )

    def find_bundle(self, subject: str, visit: str, region: str) -> BundleFile | None:
        """Return the visit's file for `region`, else the subject's, else the template, else None."""
        for parts in ((subject, visit, region), (subject, region), (region,)):
            if path := self._paths.get(tuple(map(_normalise_path_part, parts))):
                return BundleFile(path, is_subject_specific=len(parts) > 1)
        return None


def _normalise_path_part(name: str) -> str:
    return normalise_name(name.removeprefix("sub-").removeprefix("ses-"))


@lru_cache(maxsize=200)
def read_bundle(path: Path) -> Array:
    """Read a regular subsample of a file's streamlines, resampled and oriented in one direction.

    Returns:
        Coordinates in mm, shape [streamline, POINTS_PER_STREAMLINE, 3].

    Raises:
        InputError: The file at `path` is not a valid .tck or .trk file.
    """
    try:
        streamlines = nibabel.streamlines.load(path).streamlines  # type: ignore[no-untyped-call]
    except Exception as error:  # nibabel raises many exception types for a corrupt file
        raise InputError(f"{path} cannot be read as streamlines: {error}") from None
    sample_size = min(len(streamlines), MAX_STREAMLINES_PER_BUNDLE)
    sample_indices = np.unique(np.linspace(0, len(streamlines) - 1, sample_size).astype(int))
    resampled = np.array([_resample_by_arc_length(streamlines[index]) for index in sample_indices])
    return _align_directions(resampled.reshape(-1, POINTS_PER_STREAMLINE, 3)).astype(np.float32)


def _resample_by_arc_length(points: Array) -> Array:
    arc_length = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    grid = np.linspace(0, arc_length[-1], POINTS_PER_STREAMLINE)
    return np.array([np.interp(grid, arc_length, coordinate) for coordinate in points.T]).T


def _align_directions(streamlines: Array) -> Array:
    """Reverse the streamlines that run against the majority direction."""
    reference, reversed_streamlines = streamlines[:1], streamlines[:, ::-1]
    direct_distance = np.linalg.norm(streamlines - reference, axis=2).sum(axis=1)
    reversed_distance = np.linalg.norm(reversed_streamlines - reference, axis=2).sum(axis=1)
    needs_reversal = reversed_distance < direct_distance
    if needs_reversal.sum() > len(streamlines) / 2:  # the reference is in the minority
        needs_reversal = ~needs_reversal
    return np.where(needs_reversal[:, None, None], reversed_streamlines, streamlines)
