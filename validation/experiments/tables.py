"""A study's results as Markdown, beside the paper's."""

from collections.abc import Iterable, Iterator, Sequence

from validation.experiments.study import MODELS, Record
from validation.experiments.tasks import TITLES

# Trained on / tested on, as the run and the view of its scores.
COLUMNS = {"NR/NR": ("NR", "unrotated"), "NR/R": ("NR", "rotated"), "R/R": ("R", "rotated")}
# Table 2 of Ballerin, Blaser and Grong (arXiv:2503.09456), in the order of the columns.
PUBLISHED = {
    "wind": {
        "cnn": (0.042927, 0.060793, 0.041455),
        "spin-weighted": (0.049591, 0.049228, 0.049055),
        "paper": (0.045662, 0.045254, 0.045187),
    },
    "scalar": {"cnn": (0.048644, 0.092276, 0.063269), "paper": (0.055538, 0.055306, 0.055235)},
    "autoencoder": {
        "cnn": (0.069540, 0.084329, 0.073603),
        "spin-weighted": (0.063897, 0.063594, 0.064374),
        "paper": (0.063609, 0.063329, 0.062071),
    },
}
# A model and a column, over another model and a column.
RATIOS = (
    *((name, "NR/R", name, "NR/NR") for name in MODELS),
    *(("paper", column, "cnn", column) for column in ("NR/NR", "R/R")),
    ("paper", "NR/NR", "spin-weighted", "NR/NR"),
    *(("default", c, cnn, c) for cnn in ("cnn", "cnn-static") for c in ("NR/NR", "R/R")),
)


def score(runs: Record, column: str, kind: str = "rmse") -> float:
    """One cell of the main table, from a model's runs."""
    run, view = COLUMNS[column]
    return runs[run][view]["model"][kind]


def report(results: Record) -> str:
    """All tables of a study."""
    tasks = results["tasks"]
    parts = [part for task in tasks.values() for part in _task(task, results["clock"])]
    parts += ["## Ratios of the paper's distance, with the paper's own in brackets", _ratios(tasks)]
    if costs := results.get("full_size"):
        unit = costs["cnn"]["milliseconds"]
        rows = [(MODELS[name], *_cost(cost, unit)) for name, cost in costs.items()]
        parts += ["## Cost at degree 179", _table(["model", *_COST_HEADS], rows)]
    return "\n\n".join(parts) + "\n"


_COST_HEADS = ("parameters", "ms a sample", "over CNN")


def _cost(run: Record, unit: float | None) -> tuple[str, str, str]:
    time = run["milliseconds"]
    return f"{run['parameters']:,}", f"{time:.1f}", f"{time / unit:.2f}" if unit else ""


def _task(task: Record, clock: str) -> Iterator[str]:
    found = task["models"]
    if not found:
        return
    first = next(iter(found.values()))["NR"]
    yield f"## {TITLES[task['name']]}"
    yield (
        f"On {task['source']}, {task['grid']}, at degree {task['lmax']} and a lead of "
        f"{task['lead']}: {first['training_pairs']} training and {first['test_pairs']} test pairs. "
        f"Each cell is the rmse and, in brackets, the paper's distance. Times are {clock}."
    )
    unit = found["cnn"]["NR"]["milliseconds"] if "cnn" in found else None
    rows, baselines = [], Record()
    for name, runs in found.items():
        cells = [_cell(runs[run][view]["model"]) for run, view in COLUMNS.values()]
        rows.append([MODELS[name], *cells, *_cost(runs["NR"], unit)])
        baselines |= runs["NR"]["unrotated"]
    rows += [[name, _cell(row), *[""] * 5] for name, row in baselines.items() if name != "model"]
    yield _table(["model", *COLUMNS, *_COST_HEADS], rows)


def _cell(scores: Record) -> str:
    return f"{scores['rmse']:.3f} ({scores['paper_distance']:.3f})"


def _ratios(tasks: Record) -> str:
    rows, place = [], list(COLUMNS).index
    for top, above, bottom, below in RATIOS:
        label = f"{MODELS[top]}: {above} over {below}"
        row = [label if top == bottom else f"{MODELS[top]} over {MODELS[bottom]}: {above}"]
        for name, task in tasks.items():
            found, published, cell = task["models"], PUBLISHED[name], ""
            if top in found and bottom in found:
                ours = score(found[top], above, "paper_distance")
                cell = f"{ours / score(found[bottom], below, 'paper_distance'):.3f}"
                if top in published and bottom in published:
                    cell += (
                        f" ({published[top][place(above)] / published[bottom][place(below)]:.2f})"
                    )
            row.append(cell)
        rows += [row] * any(row[1:])
    return _table(["ratio", *(TITLES[name].lower() for name in tasks)], rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---", *["---:"] * (len(heads) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
