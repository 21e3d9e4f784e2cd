"""An evaluation as plain text."""

import math
from typing import Any

from so3gpu.training.evaluation import Evaluation


def format_evaluation(evaluation: Evaluation) -> str:
    """A table for each target, with a row for each lead and forecast."""
    lines = []
    for target, units in evaluation.units.items():
        header = ["lead", "pairs", "forecast", "rmse", "distance", "acc", "bias"]
        if evaluation.unrotated:
            header[3:4] = ["rmse rotated", "unrotated", "change"]
        rows = [header]
        for lead in evaluation.leads:
            for name, scores in lead.scores[target].items():
                row = [_number(scores[key]) for key in ("rmse", "distance", "acc", "bias")]
                if lead.unrotated:
                    plain = lead.unrotated[target][name]["rmse"]
                    change = f"{scores['rmse'] / plain - 1:+.2%}" if plain else "-"
                    row[1:1] = [_number(plain), change]
                rows.append([lead.lead, str(lead.pairs), name, *row])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append(f"{target} ({units})" if units else target)
        for row in rows:
            cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
            cells[2] = row[2].ljust(widths[2])
            lines.append("  " + "  ".join(cells))
        if len(evaluation.leads) > 1:
            lines.append(_reach(evaluation, target))
        lines.append("")
    lines.append(f"equivariance error: {evaluation.equivariance_error:.1e}")
    if evaluation.seen:
        lines.append(
            f"{evaluation.seen} of the {evaluation.pairs} pairs begin within the training period: "
            "score later ones with --from"
        )
    return "\n".join(lines)


def _reach(evaluation: Evaluation, target: str) -> str:
    reach = None
    for lead in evaluation.leads:
        if not lead.scores[target]["model"]["rmse"] < lead.scores[target]["climatology"]["rmse"]:
            break
        reach = lead.lead
    return f"  the model beats climatology up to {reach}" if reach else "  climatology is better"


def _number(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_number, value))
    if math.isnan(value):
        return "-"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e5 else f"{value:.2e}"
