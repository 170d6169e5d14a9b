"""The hyperparameter values at which a benchmark scores each method."""

from ras.config.methods import RISK_AVERSION_PAIR
from ras.config.rules import Rules

PUBLISHED_THRESHOLDS = (0.3, 0.5, 0.7)

# Lambdas as multiples of the environment's weight. With a weight of 300 they span the published ranges.
PUBLISHED_SWEEPS = {
    "ras": tuple(weight / 300 for weight in (200, 225, 250, 275, 300, 325, 350, 400)),
    "nll": (1 / 3, 1.0),
    "as": (1.0,),
    "asac": (1 / 60, 1 / 6, 5 / 3),
    "fo": (1.0,),
}
RISK_AVERSION_SWEEP = (1 / 3, 1.0, 3.0, 10.0)  # compares RAS with its risk-neutral ablation
AS_WAIT_FRACTIONS = (0.2, 0.5, 1.0)  # of the longest wait


def get_weight_multiples(method: str) -> dict[float, bool]:
    """Map each lambda multiple at which `method` is scored to whether it is a published setting."""
    unpublished = RISK_AVERSION_SWEEP if method in RISK_AVERSION_PAIR else ()
    return dict.fromkeys(unpublished, False) | dict.fromkeys(PUBLISHED_SWEEPS.get(method, ()), True)


def get_fixed_waits(rules: Rules) -> list[float]:
    """Return the ascending waits, in `rules.time_unit`, at which the method AS is trained."""
    tick_counts = {max(round(fraction * rules.waits[-1]), rules.waits[0]) for fraction in AS_WAIT_FRACTIONS}
    return [float(f"{tick_count * rules.wait.step:.12g}") for tick_count in sorted(tick_counts)]
