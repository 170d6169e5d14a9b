"""Build the datasets that the charts in charts.yaml plot."""

from functools import cached_property

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.explore.cohort import average_by_subject
from ras.explore.page.layouts import compute_tsne_embedding, order_by_community
from ras.explore.page.markers import build_click_changes, build_markers
from ras.explore.page.selection import Selection
from ras.explore.pipeline import standardise_features
from ras.explore.region_names import NO_NODE
from ras.explore.results import DECISION_THRESHOLD, NOT_MEASURED, ExploreResult
from ras.metrics.roc import RocCurve

MAX_PLOTTED_VISITS = 600  # larger cohorts are subsampled by subject
MAX_AXIS_FEATURES = 16  # in the parallel coordinates and the matrices
HISTOGRAM_BINS = 15
GROUP_ROLES = {True: "case", False: "control"}

Datasets = dict[str, pd.DataFrame]


class ChartData:
    """The chart datasets for one selection.

    Args:
        result: The analysis.
        selection: A selection with valid indices, from `update_selection`.
        embedding_cache: t-SNE embeddings by region name; updated in place.
    """

    def __init__(
        self, result: ExploreResult, selection: Selection, embedding_cache: dict[str, Array]
    ) -> None:
        self.result, self.selection, self.embedding_cache = result, selection, embedding_cache
        self.study = result.study
        self.region = self.study.regions[selection.region]
        self.visits = result.get_visit_predictions(self.region)
        self.features = result.get_region_features(self.region)
        self.is_subject_measured = result.get_measured_subjects(self.region)
        self.feature_values = pd.Series(self.study.values[:, selection.feature])[self.visits.index]
        self.markers = build_markers(self.visits, self.study, selection.compared_visits)
        self.compared_markers = self.markers[self.markers["highlight"] != ""]

        sample_fraction = min(1, MAX_PLOTTED_VISITS / len(self.visits))
        sampled_subjects = (
            self.visits["subject"].drop_duplicates().sample(frac=sample_fraction, random_state=0)
        )
        self.sampled_visits = self.visits.index[self.visits["subject"].isin(sampled_subjects)]
        self.plotted_markers = self.markers.loc[
            self.sampled_visits.union(list(selection.compared_visits.values()))
        ]

    def build_datasets(self) -> dict[str, Datasets]:
        """Return the named datasets of each chart. The page hides a chart whose `rows` are empty."""
        return {
            "roc": {"rows": self._build_roc_curve()},
            "confusion": {"rows": self._build_confusion_matrix()},
            "tsne": {"rows": self._build_tsne_scatter()},
            "histogram": {
                "rows": self._build_histogram(),
                "compared": self.compared_markers.assign(x=self.feature_values),
            },
            "probability": {
                "rows": self.plotted_markers.assign(x=self.feature_values, y=self.visits["probability"])
            },
            "trend": {"rows": self._build_age_trend()},
            "parallel": self._build_parallel_coordinates(),
            "matrices": {"rows": self._build_group_matrices()},
            "profile": self._build_tract_profile(),
            "timeline": {"rows": self._build_timeline()},
        }

    def _build_roc_curve(self) -> pd.DataFrame:
        """Average the folds' ROC curves vertically, on a grid of false positive rates."""
        grid, curves = np.linspace(0, 1, 101), []
        visit_probability = self.result.region_scores[self.region].probability
        for is_case, probability in self.result.iterate_test_folds(visit_probability):
            true_positive_rate, false_positive_rate = (
                np.r_[0, counts.cumsum()] / counts.sum()
                for counts in RocCurve.from_scores(is_case, probability)
            )
            curves.append(np.r_[0, np.interp(grid, false_positive_rate, true_positive_rate)])
        return _compute_sd_band(pd.DataFrame(curves)).clip(0, 1).assign(x=np.r_[0, grid])

    def _build_confusion_matrix(self) -> pd.DataFrame:
        """Count the subjects by true and predicted group. Unmeasured subjects have a separate column."""
        cohort, is_measured = self.result.cohort, self.is_subject_measured
        probability = average_by_subject(
            self.result.region_scores[self.region].probability, cohort.subject_index
        )
        case_fraction = (probability > DECISION_THRESHOLD).mean(axis=0)  # of the repeats
        columns = [
            (self.study.get_group_name(True), case_fraction * is_measured),
            (self.study.get_group_name(False), (1 - case_fraction) * is_measured),
        ]
        if not is_measured.all():
            columns.append((NOT_MEASURED, ~is_measured))
        return pd.DataFrame(
            {
                "role": role,
                "true_group": self.study.get_group_name(is_case),
                "position": position,
                "predicted_group": predicted_group,
                "count": fractions[cohort.is_case == is_case].sum(),
                "fraction": fractions[cohort.is_case == is_case].mean(),
            }
            for is_case, role in GROUP_ROLES.items()
            for position, (predicted_group, fractions) in enumerate(columns)
        )

    def _build_histogram(self) -> pd.DataFrame:
        subject_means = self.result.cohort.split_subject_means(self.feature_values.to_frame("value"))
        values_by_group = {is_case: means["value"].dropna() for is_case, means in subject_means.items()}
        edges = np.histogram_bin_edges(pd.concat(values_by_group), HISTOGRAM_BINS)
        return pd.concat(
            pd.DataFrame(
                {
                    "role": GROUP_ROLES[is_case],
                    "x": edges[:-1],
                    "end": edges[1:],
                    "y": np.histogram(values, edges)[0],
                }
            )
            for is_case, values in values_by_group.items()
        )

    def _build_age_trend(self) -> pd.DataFrame:
        rows = self.plotted_markers.assign(
            x=self.visits["age"], y=self.feature_values, sex=self.visits["sex"]
        )
        return rows.dropna(subset=["x", "y"])

    def _build_timeline(self) -> pd.DataFrame:
        control_means = self.result.cohort.split_subject_means(self.feature_values.to_frame())[False]
        rows = self.markers.assign(
            visit=self.visits["visit"].replace("", "only visit"), y=self.feature_values
        )
        rows = rows[rows["subject"].isin(self.compared_markers["subject"])]
        return rows.merge(_compute_sd_band(control_means), how="cross")

    def _build_tract_profile(self) -> Datasets:
        measure = self.features["measure"][self.selection.feature]
        profiles = self.study.measurements[self.region][measure].loc[self.visits.index]
        profiles = profiles.drop(columns=NO_NODE, errors="ignore")
        group_bands = [
            _compute_sd_band(means).assign(role=GROUP_ROLES[is_case], x=profiles.columns)
            for is_case, means in self.result.cohort.split_subject_means(profiles).items()
        ]
        compared = profiles.loc[self.compared_markers.index].melt(
            var_name="x", value_name="y", ignore_index=False
        )
        segments = self.study.features.loc[self.features.index[self.features["measure"] == measure]]
        return {
            "rows": pd.concat(group_bands),
            "compared": compared.join(self.compared_markers[["highlight"]]),
            "segments": segments.assign(
                is_selected=segments.index == self.selection.feature,
                on_click=build_click_changes("feature", segments.index),
            ),
        }

    def _compute_z_scores(self, feature_indices: pd.Index) -> pd.DataFrame:
        """Standardise over the whole cohort, for display only; shape [visit, feature], NaN where missing."""
        values = self.study.values[:, feature_indices][self.visits.index]
        z_scores = standardise_features(values, np.ones(len(values), bool))
        return pd.DataFrame(z_scores, self.visits.index, feature_indices).mask(np.isnan(values))

    @property
    def _top_features(self) -> pd.Index:
        return self.features.index[: self.result.settings.top]

    @cached_property
    def _axis_z_scores(self) -> pd.DataFrame:
        """The top features and the selected one, ordered by Louvain community; shape [visit, feature]."""
        feature_indices = self._top_features[:MAX_AXIS_FEATURES].append(pd.Index([self.selection.feature]))
        z_scores = self._compute_z_scores(feature_indices.unique())
        return z_scores.iloc[:, order_by_community(z_scores.corr().to_numpy())]

    @cached_property
    def _axes(self) -> pd.DataFrame:
        """One row per column of `_axis_z_scores`."""
        feature_indices = self._axis_z_scores.columns
        return pd.DataFrame(
            {
                "name": self.features["feature"][feature_indices],
                "position": np.arange(len(feature_indices)),
                "is_selected": feature_indices == self.selection.feature,
                "on_click": build_click_changes("feature", feature_indices),
            }
        )

    def _build_tsne_scatter(self) -> pd.DataFrame:
        measured_visits = self.sampled_visits.intersection(self.visits.dropna(subset="probability").index)
        if self.region not in self.embedding_cache:
            z_scores = self._compute_z_scores(self._top_features).loc[measured_visits]
            self.embedding_cache[self.region] = compute_tsne_embedding(z_scores.fillna(0).to_numpy())
        x, y = self.embedding_cache[self.region].T
        return self.markers.loc[measured_visits].assign(x=x, y=y)

    def _build_parallel_coordinates(self) -> Datasets:
        z_scores = self._axis_z_scores.loc[self.plotted_markers.index]
        rows = z_scores.melt(var_name="feature", value_name="y", ignore_index=False)
        rows = rows.join(self.plotted_markers.drop(columns="name"))
        return {"rows": rows.join(self._axes[["name", "position"]], on="feature"), "axes": self._axes}

    def _build_group_matrices(self) -> pd.DataFrame:
        """Return one row per cell of each group's correlation or covariance matrix."""
        group_cells = []
        for is_case, means in self.result.cohort.split_subject_means(self._axis_z_scores).items():
            matrix = means.corr() if self.selection.matrix == "correlation" else means.cov()
            cells = matrix.rename_axis("row").melt(var_name="column", ignore_index=False).reset_index()
            group_cells.append(
                cells.assign(role=GROUP_ROLES[is_case], group=self.study.get_group_name(is_case))
            )
        rows = pd.concat(group_cells).join(self._axes, on="row")
        return rows.join(self._axes.add_prefix("column_"), on="column")


def _compute_sd_band(values: pd.DataFrame) -> pd.DataFrame:
    """Return one row per column of `values`: its mean, and the mean minus and plus one SD."""
    mean, sd = values.mean(), values.std()
    return pd.DataFrame({"mean": mean, "low": mean - sd, "high": mean + sd})
