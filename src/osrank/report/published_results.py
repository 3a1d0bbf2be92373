"""The figures that Bhatta et al. publish, and which cells follow either paper.

Bhatta et al., "Are you In or Out (of gallery)?", arXiv 2508.06357, give in/out accuracy in per
cent. The figures of Park et al., arXiv 2301.01922, are not quoted. Parts are tested by name here,
since a published figure holds only for the paper's own protocol, matchers and deciders.
"""

import re

from osrank.results.records import CellResult

MATCHERS = ("facenet", "arcface", "adaface", "transface")  # Tables (a) to (d), by the text.
GROUPS = ("aam", "aaf", "cf", "cm")
CONDITIONS = ("original", "blur", "downsample", "sunglasses", "turbulence")
_ON_MORPH = ("original", "blur", "downsample", "turbulence")

TABLE_1 = {
    ("facenet", "aam"): (93.51, 69.97, 54.07, 80.09),
    ("facenet", "aaf"): (89.91, 65.14, 50.00, 75.39),
    ("facenet", "cf"): (87.80, 70.87, 50.00, 77.56),
    ("facenet", "cm"): (93.20, 70.27, 54.37, 79.13),
    ("arcface", "aam"): (95.54, 83.54, 71.53, 86.74),
    ("arcface", "aaf"): (94.16, 79.89, 67.63, 84.70),
    ("arcface", "cf"): (92.13, 77.89, 67.76, 80.71),
    ("arcface", "cm"): (95.27, 82.09, 74.19, 83.98),
    ("adaface", "aam"): (98.07, 97.47, 95.65, 97.52),
    ("adaface", "aaf"): (98.58, 95.27, 92.90, 95.53),
    ("adaface", "cf"): (97.24, 95.67, 86.22, 94.88),
    ("adaface", "cm"): (97.82, 96.45, 94.42, 96.84),
    ("transface", "aam"): (97.74, 97.43, 93.29, 97.48),
    ("transface", "aaf"): (97.63, 93.95, 89.59, 94.21),
    ("transface", "cf"): (98.43, 94.09, 88.58, 90.94),
    ("transface", "cm"): (98.42, 97.98, 93.92, 96.56),
}
TABLE_2 = {
    ("facenet", "cf"): (96.34, 73.78, 50.00, 72.96, 83.54),
    ("facenet", "cm"): (93.81, 71.90, 50.00, 74.76, 82.86),
    ("arcface", "cf"): (93.37, 82.32, 70.12, 78.57, 85.37),
    ("arcface", "cm"): (95.71, 83.67, 71.90, 83.33, 85.24),
    ("adaface", "cf"): (95.12, 95.73, 93.90, 95.12, 92.07),
    ("adaface", "cm"): (96.67, 94.29, 90.04, 94.76, 96.02),
    ("transface", "cf"): (96.34, 95.73, 92.35, 93.29, 95.92),
    ("transface", "cm"): (97.62, 95.22, 91.63, 96.19, 96.42),
}
TABLE_3 = {
    "max_score": (71.35, 72.47, 71.58, 71.64),
    "mean": (68.65, 66.45, 67.22, 68.15),
    "median": (83.22, 83.28, 82.23, 83.88),
    "fusion": (86.72, 92.62, 92.90, 91.53),
    "caface": (87.12, 92.77, 93.51, 91.96),
    "rank_mlp": (97.74, 97.43, 93.29, 97.48),
}

# The values that count as the paper's. It gives no dropout rate, and either split is an 80/20 one.
_SETTINGS: dict[str, tuple[object, ...]] = {
    "protocol.kind": ("inout",),
    "protocol.enrolled": (4,),
    "protocol.min_images": (None, 2, 3, 4, 5),
    "protocol.uneven": (False,),
    "protocol.test_share": (0.2,),
    "protocol.subject_share": (1,),
    "protocol.train_condition": (None,),
    "protocol.train_group": (None,),
    "protocol.distractors": (0,),
    "protocol.probe_images": (1,),
    "protocol.gallery_condition": (None,),
    "finetune.kind": ("none",),
    "matcher.size": (None, 100, 101, "L"),
    "matcher.tuned": (None,),
    "condition.sigma": (5,),
    "condition.size": (28,),
    "condition.d_over_r0": (1.5,),
    "false_match_rate": (1e-4,),
    "threshold.rate": (1e-4,),
}
_MLP_SETTINGS: dict[str, tuple[object, ...]] = {
    "mlp.hidden": (16,),
    "mlp.features": ("raw",),
    "mlp.permute": (True,),
    "mlp.learning_rate": (1e-3,),
    "mlp.batch_size": (32,),
    "mlp.epochs": (20,),
    "mlp.steps": (None,),
    "mlp.folds": (10,),
    "trainer.max_epochs": (None, 20),
    "trainer.max_steps": (-1,),
    "trainer.gradient_clip_val": (None,),
    "callbacks.early_stopping._target_": (None,),
}


def in_tables_1_and_2(result: CellResult, decider: str) -> float | None:
    if decider != "rank_mlp" or not _as_in_the_paper(result, decider):
        return None
    cell = result.settings["matcher.kind"], group_code(str(result.labels["group"]))
    on_morph = result.settings["dataset.kind"] == "morph"
    conditions = _ON_MORPH if on_morph else CONDITIONS
    row = TABLE_1.get(cell, ()) if on_morph else TABLE_2.get(cell, ())
    return dict(zip(conditions, row, strict=False)).get(str(result.labels["condition"]))


def in_table_3(result: CellResult, decider: str) -> float | None:
    """CAFace runs on its own AdaFace backbone, which is `matcher=caface`."""
    matcher = "caface" if decider == "caface" else "adaface"
    if not _as_in_the_paper(result, decider):
        return None
    kinds = result.settings["dataset.kind"], result.settings["matcher.kind"]
    if (*kinds, group_code(str(result.labels["group"]))) != ("morph", matcher, "aam"):
        return None
    row = TABLE_3.get(decider, ())
    return dict(zip(_ON_MORPH, row, strict=False)).get(str(result.labels["condition"]))


def follows_park(result: CellResult) -> bool:
    """Whether its exhibits may be titled as those of Park et al."""
    return result.settings.get("protocol.kind") == "fewshot"


def group_code(group: str) -> str:
    return re.sub(r"[\W_]", "", group).lower()


def _as_in_the_paper(result: CellResult, decider: str) -> bool:
    wanted = _SETTINGS | (_MLP_SETTINGS if decider == "rank_mlp" else {})
    # A decider's own config can override the shared settings, as in `scorer.mlp.hidden`.
    own = result.traits.deciders[decider].settings if decider in result.metrics else {}
    settings = result.settings | {key.removeprefix("scorer."): value for key, value in own.items()}
    return (
        not result.simulated
        and settings.get("dataset.kind") in ("morph", "mfad")
        and all(settings.get(key, values[0]) in values for key, values in wanted.items())
    )
