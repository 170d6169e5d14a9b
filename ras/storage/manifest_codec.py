"""Converting between objects and their stored form in run.json, key by key."""

from ras.metrics.pareto_front import FrontPoint
from ras.metrics.result_source import ResultSourceReport, VariableQuality
from ras.metrics.skill import SkillCheck
from ras.storage.run_format import StoredPoint, StoredResultSource, StoredSkill


def encode_point(point: FrontPoint) -> StoredPoint:
    return {
        "level": point.level,
        "weight": point.weight,
        "budget": point.budget,
        "cost": point.cost,
        "divergence": point.divergence,
        "averse_divergence": point.averse_divergence,
        "plan": point.plan,
    }


def decode_point(stored: StoredPoint) -> FrontPoint:
    scores = stored["budget"], stored["cost"], stored["divergence"], stored["averse_divergence"]
    return FrontPoint(stored["level"], stored["weight"], *scores, stored["plan"])


def encode_skill(skill: SkillCheck) -> StoredSkill:
    return {
        "patients": skill.patient_count,
        "auroc": skill.auroc,
        "p_value": skill.p_value,
        "significance": skill.significance,
        "log_loss": skill.log_loss,
        "time_only_log_loss": skill.time_only_log_loss,
    }


def decode_skill(stored: StoredSkill) -> SkillCheck:
    rank_test = stored["auroc"], stored["p_value"], stored["significance"]
    return SkillCheck(stored["patients"], *rank_test, stored["log_loss"], stored["time_only_log_loss"])


def encode_result_source(report: ResultSourceReport) -> StoredResultSource:
    return {
        "source": report.source,
        "reason": report.reason,
        "trust": report.trust,
        "variables": {
            name: {
                "training_records": quality.training_records,
                "hidden_values": quality.hidden_values,
                "crps": quality.crps,
                "carry_forward_error": quality.carry_forward_error,
                "coverage": quality.coverage,
                "sparse_periods": quality.sparse_periods,
                "replayed": quality.is_replayed,
            }
            for name, quality in report.variables.items()
        },
    }


def decode_result_source(stored: StoredResultSource) -> ResultSourceReport:
    variables = {
        name: VariableQuality(
            *(quality["training_records"], quality["hidden_values"]),
            *(quality["crps"], quality["carry_forward_error"], quality["coverage"]),
            *(quality["sparse_periods"], quality["replayed"]),
        )
        for name, quality in stored["variables"].items()
    }
    return ResultSourceReport(stored["source"], stored["reason"], stored["trust"], variables)
