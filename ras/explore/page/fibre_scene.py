"""Build the K3D scene of a visit's streamlines, with one colour scale for the whole cohort."""

import math
from functools import cached_property

import k3d
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize, SymLogNorm, to_hex

from ras.arrays import Array
from ras.explore.page.selection import Selection
from ras.explore.region_names import NO_NODE
from ras.explore.results import ExploreResult
from ras.explore.streamlines import POINTS_PER_STREAMLINE, BundleFile, BundleIndex, read_bundle

MAX_STREAMLINES_PER_SCENE = 500  # divided between the bundles
COLOUR_PERCENTILES = (2, 98)  # limits of the colour scale, so that outliers do not compress it
MISSING_VALUE_GREY = "0.6"


class FibreSceneBuilder:
    """Builds the scenes of one selection. A `visit_index` is a row of `result.study.visits`."""

    def __init__(self, result: ExploreResult, bundle_index: BundleIndex, selection: Selection) -> None:
        self.result, self.bundle_index, self.selection = result, bundle_index, selection
        study = result.study
        if selection.whole_brain:
            self.regions = [region for region in study.regions if region not in study.asymmetry_pairs]
        else:
            region = study.regions[selection.region]
            self.regions = list(study.asymmetry_pairs.get(region, [region]))
        colormap_name = "RdBu_r" if selection.subtract_controls else "viridis"
        self.colormap = colormaps[colormap_name].with_extremes(bad=MISSING_VALUE_GREY)

    def find_bundles(self, visit_index: int) -> dict[str, BundleFile]:
        """Return the bundle file of each displayed region that has one."""
        subject, visit = self.result.study.visits[["subject", "visit"]].iloc[visit_index]
        return {
            region: bundle
            for region in self.regions
            if (bundle := self.bundle_index.find_bundle(subject, visit, region))
        }

    def describe_source(self, visit_index: int) -> str:
        """Return a caption that says whether the streamlines are the subject's or the template's."""
        is_subject_specific = [
            bundle.is_subject_specific for bundle in self.find_bundles(visit_index).values()
        ]
        if not is_subject_specific:
            return "no streamlines for this region"
        if all(is_subject_specific):
            return "the subject's own streamlines"
        if any(is_subject_specific):
            return "the subject's own streamlines where available, otherwise the template"
        return "template anatomy, not the subject's own"

    @cached_property
    def values(self) -> pd.DataFrame:
        """The selected measure in the displayed regions, shape [visit, (region, node)]."""
        cohort, measurements = self.result.cohort, self.result.study.measurements
        is_displayed = measurements.columns.isin(self.regions, "region")
        is_displayed &= measurements.columns.isin([self.selection.measure], "measure")
        values = measurements.loc[cohort.visits.index, is_displayed].droplevel("measure", axis=1)
        if self.selection.subtract_controls:
            values -= values.groupby(cohort.subject_index).mean()[~cohort.is_case].mean()
        return values

    @cached_property
    def colour_norm(self) -> Normalize:
        """The mapping from `values` to [0, 1]; symmetric about 0 for differences from the controls."""
        observed = self.values.to_numpy()[self.values.notna().to_numpy()]
        low, high = np.percentile(observed, COLOUR_PERCENTILES) if len(observed) else (0, 1)
        max_magnitude = max(abs(low), abs(high)) or 1
        if self.selection.subtract_controls or low == high:
            low, high = -max_magnitude, max_magnitude
        if not self.selection.log_scale:
            return Normalize(low, high, clip=True)
        if low > 0:
            return LogNorm(low, high, clip=True)
        return SymLogNorm(max_magnitude / 10, vmin=low, vmax=high, clip=True)

    def build_legend(self) -> tuple[list[str], list[float]]:
        """Return the colour bar's gradient stops and tick values, both evenly spaced."""
        colours = [to_hex(self.colormap(fraction)) for fraction in np.linspace(0, 1, 11)]
        ticks = [float(self.colour_norm.inverse(fraction)) for fraction in np.linspace(0, 1, 5)]
        return colours, ticks

    def compute_point_colours(self, visit_index: int, region: str) -> Array:
        """Interpolate a profile from one end of a streamline to the other, as 0xRRGGBB; shape [point]."""
        point_values = np.full(POINTS_PER_STREAMLINE, np.nan)
        if region in self.values:
            profile = self.values[region].loc[visit_index]
            if len(profile) > 1:
                profile = profile.drop(NO_NODE, errors="ignore")
            nodes = np.linspace(profile.index[0], profile.index[-1], POINTS_PER_STREAMLINE)
            point_values = np.interp(nodes, profile.index, profile)
        norm = self.colour_norm
        fractions = np.ma.masked_where(
            np.isnan(point_values), norm(np.clip(point_values, norm.vmin, norm.vmax))
        )
        packed_rgb: Array = self.colormap(fractions, bytes=True)[:, :3] @ np.array(
            [1 << 16, 1 << 8, 1], np.uint32
        )
        return packed_rgb

    def compute_camera(self) -> list[float]:
        """Return K3D's position, target and up vectors: a lateral view, or frontal for left-right fibres.

        Raises:
            InputError: A bundle file is corrupt.
        """
        bundle_points = [
            read_bundle(bundle.path).reshape(-1, 3)
            for visit_index in self.selection.compared_visits.values()
            for bundle in self.find_bundles(visit_index).values()
        ]
        points = np.concatenate([np.empty((0, 3)), *bundle_points])
        low, high = np.percentile(points, [1, 99], axis=0) if len(points) else (np.zeros(3), np.ones(3))
        centre, extent = (low + high) / 2, high - low
        direction = [0, 1, 0.2] if extent[0] > extent[1] else [1 if centre[0] > 0 else -1, 0, 0.2]
        position = centre + 1.1 * extent.max() * np.array(direction)
        return [*position.tolist(), *centre.tolist(), 0, 0, 1]

    def build_snapshot(self, visit_index: int) -> bytes:
        """Return the visit's scene as a K3D binary snapshot (zlib-compressed MessagePack).

        Raises:
            InputError: A bundle file is corrupt.
        """
        plot = k3d.plot(
            renderer="advanced",
            grid_visible=False,
            menu_visibility=False,
            camera_auto_fit=False,
            camera_mode="orbit",
        )
        bundles = self.find_bundles(visit_index)
        for region, bundle in bundles.items():
            streamlines = read_bundle(bundle.path)
            stride = math.ceil(len(streamlines) * len(bundles) / MAX_STREAMLINES_PER_SCENE) or 1
            streamlines = streamlines[::stride]
            vertex_indices = np.arange(len(streamlines) * POINTS_PER_STREAMLINE)
            segment_starts = vertex_indices.reshape(-1, POINTS_PER_STREAMLINE)[:, :-1].ravel()
            plot += k3d.lines(
                streamlines.reshape(-1, 3),
                np.c_[segment_starts, segment_starts + 1].astype(np.uint32),
                indices_type="segment",
                colors=np.tile(self.compute_point_colours(visit_index, region), len(streamlines)),
                width=self.selection.radius,
                shader="mesh",
                radial_segments=6,
            )
        snapshot: bytes = plot.get_binary_snapshot(1)
        for widget in (*plot.objects, plot):  # ipywidgets keeps a reference to every open widget
            widget.close()
        return snapshot
