"""Saved sweeps made of seeded synthetic scores, in the form that `osrank run` leaves."""

import hashlib
import itertools
import zlib

import numpy as np

from osrank.files.spreadsheet import csv_text
from osrank.metrics.rates import Outcomes
from osrank.metrics.summary import summarise
from osrank.results.records import LABELS, CellResult, Plan, PlannedCell
from osrank.results.store import SEARCHES, SweepFolder

DEFAULTS = {
    "dataset": "folders",
    "group": "all",
    "condition": "original",
    "matcher": "onnx",
    "seed": 0,
    "protocol": "inout",
    "finetune": "none",
}
SKILLS = {"rank_mlp": 1.5, "max_score_tuned": 2.5, "nac_tuned": 4.5}


def grid(fixed=None, **swept):
    """Cells' settings for every combination; `__` in a keyword stands for a dot."""
    keys = [key.replace("__", ".") for key in swept]
    return [
        {**(fixed or {}), **dict(zip(keys, values, strict=True))}
        for values in itertools.product(*swept.values())
    ]


def save_wide_sweep(path):
    """Six values of a setting, long names, groups and seeds: wide tables, and long ones."""
    matchers = ["adaface", "my_mobilefacenet_webface4m_epoch_19_quantised"]
    sigmas = [1.0, 2.0, 3.5, 5.0, 6.5, 8.0]
    cells = grid({"condition": "blur"}, matcher=matchers, condition__sigma=sigmas, seed=[0, 1])

    def skills(settings):
        return {
            name: skill * 2 / settings["condition.sigma"] ** 0.5 for name, skill in SKILLS.items()
        }

    groups = {"women": 0.7, "men": 1}
    provenance = {"matcher_sha256": "0123456789abcdef" * 4, "python": "3.11.9"}
    return save_sweep(path, cells, skills=skills, groups=groups, provenance=provenance)


def save_tuned_sweep(path):
    """Eleven values of a setting, more than a page has room for, with the exhibits of tuning."""
    ks = [1, 2, 4, 8, 16, 32, 128, 256, 512, 1024, 8192]
    cells = grid({"protocol": "fewshot"}, finetune=["none", "bn"], nac__k=ks)
    geometry = {"inter_class": 70.0, "intra_class": 25.0, "top2_gap_known": 0.4}
    curves = {
        "finetune/inter_class": [60.0, 66.0, 70.0],
        "finetune/intra_class": [30.0, 26.0, 25.0],
    }
    return save_sweep(
        path,
        cells,
        skills=lambda settings: {"cosine": 2, "nac": 1 + settings["nac.k"] ** 0.1},
        extra={"cosine": geometry},
        curves=lambda settings: curves if settings["finetune"] == "bn" else {},
    )


def save_crowded_sweep(path):
    """Many settings at once, some of them names, so that labels crowd out the figures."""
    conditions = ["original", "blur", "downsample", "sunglasses", "turbulence", "motion+jpeg"]
    usual = {"protocol.train_condition": "original", "protocol.gallery_condition_share": 0.5}
    usual |= {"mlp.learning_rate": 0.001, "mlp.features": "raw", "trainer.gradient_clip_val": 1}
    changes = [{"protocol.train_condition": condition} for condition in conditions]
    changes += [{"protocol.gallery_condition_share": 0.25, "trainer.gradient_clip_val": 0.5}]
    changes += [{"mlp.learning_rate": 0.00031622776601, "mlp.features": "log"}]
    cells = [usual | change for change in changes]
    cells += grid(usual, matcher=["facenet", "transface"], condition=conditions)
    return save_sweep(path, cells, subjects=60, simulated=True)


def save_special_sweep(path):
    """Names of LaTeX's special characters, one with nowhere to break, and every warning."""
    name = r"$\x{$ a_b|c&d%#~^[<--é"
    cells = grid(matcher=[name, "W" * 60], group=["*a", "[b]"], condition=[name, "blur"])
    provenance = {"own_training_set": "true"}
    return save_sweep(path, cells, name=name, finished=7, simulated=True, provenance=provenance)


AWKWARD = {
    "wide": save_wide_sweep,
    "tuned": save_tuned_sweep,
    "crowded": save_crowded_sweep,
    "special": save_special_sweep,
}


def save_sweep(path, cells=({},), *, name="trial", finished=None, **options):
    """Save a sweep of which the first `finished` cells ran.

    Options are those of `save_cell`, and each may be a function of a cell's settings.
    """
    planned = [plan_cell(settings) for settings in cells]
    folder = SweepFolder(path)
    folder.save_plan(Plan(name=name, cells=planned))
    for cell in planned[:finished]:
        chosen = {key: o(cell.settings) if callable(o) else o for key, o in options.items()}
        save_cell(folder, cell, **chosen)
    return path


def plan_cell(settings):
    labels = {label: settings.get(label, DEFAULTS[label]) for label in LABELS}
    kinds = {f"{label}.kind": labels[label] for label in LABELS if label not in ("group", "seed")}
    settings = {"group": labels["group"], "seed": labels["seed"], **kinds, **settings}
    digest = hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()[:12]
    return PlannedCell(id=digest, labels=labels, settings=settings)


def save_cell(
    folder, cell, *, skills=SKILLS, subjects=120, groups=None, simulated=False, extra=None, **fields
):
    """Each subject is searched twice. A decider's skill is how far mated scores lie above the rest.

    `groups` maps a name to its share of the skill.
    """
    groups = groups or {cell.labels["group"]: 1}
    subject, mated = np.repeat(np.arange(subjects), 2), np.tile([True, False], subjects)
    group_of = subject % len(groups)
    rng = _rng(cell.labels["seed"], cell.labels["group"])
    tested = (rng.random(subjects) < (0.5 if cell.labels["protocol"] == "inout" else 1))[subject]
    columns = {
        "probe": [f"secret_photo_{s}.jpg" for s in subject],
        "subject": [f"Secret Person {cell.labels['group']} {s}" for s in subject],
        "group": [list(groups)[g] for g in group_of],
        "trial": [f"G{s % 2 + 1}" if cell.labels["protocol"] == "ijbc" else "" for s in subject],
        "split": np.where(tested, "test", "train").tolist(),
        "mated": mated.astype(int).tolist(),
        "rank_1": (1 + rng.geometric(np.where(mated, 0.7, 0.05))).tolist(),
    }
    metrics = {}
    for decider, skill in skills.items():
        noise = _rng(cell.labels["seed"], cell.labels["group"], decider).normal(size=len(subject))
        score = noise + mated * skill * np.array(list(groups.values()))[group_of]
        mate_rank = np.where(mated, np.where(noise < -2, 3, 1), 0)
        accepted = score >= skill / 2
        columns[f"{decider}.candidate"] = ["Secret Candidate"] * len(subject)
        columns[f"{decider}.score"] = score.tolist()
        columns[f"{decider}.accepted"] = accepted.astype(int).tolist()
        columns[f"{decider}.mate_rank"] = mate_rank.tolist()
        outcomes = Outcomes(mated[tested], score[tested], mate_rank[tested])
        metrics[decider] = summarise(outcomes, accepted[tested]) | {"gallery_subjects": subjects}
        if not tested.all():
            metrics[decider]["train_accuracy"] = float((accepted == mated)[~tested].mean())
        metrics[decider] |= (extra or {}).get(decider, {})
    save_searches(folder, cell, columns, metrics, simulated=simulated, **fields)


def save_searches(folder, cell, columns, metrics, simulated=False, **fields):
    result = CellResult(
        **dict(cell), simulated=simulated, inputs="d" * 64, metrics=metrics, **fields
    )
    text = csv_text(list(columns), zip(*columns.values(), strict=True))
    folder.cell(cell.id).save(result, {SEARCHES: text.encode()})


def _rng(*keys):
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))
