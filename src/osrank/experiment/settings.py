"""Everything that a cell is told, and what names it."""

import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

from osrank import __version__
from osrank.align import Aligner
from osrank.conditions import Captured, Condition, condition_named
from osrank.core.hashing import SOURCE, code_digest, digest, library_versions
from osrank.core.options import Config, Options, flattened
from osrank.core.parts import Part, explained, named_file, plain, target_modules
from osrank.core.schema import GeneralSettings
from osrank.datasets import Reader
from osrank.deciders import Decider
from osrank.deciders.decider import copies_to_enrol, copy_conditions
from osrank.matchers import Matcher
from osrank.protocols import Protocol
from osrank.results.records import CODE, LABELS, PlannedCell
from osrank.training.settings import Distil, Finetuning, TrainerSettings

# These packages start a cell or show its result, and cannot change it.
_BYSTANDERS = ("cli", "sweep", "report", "tracking")
_PARTS: dict[str, type[Part]] = {
    "dataset": Reader,
    "condition": Condition,
    "matcher": Matcher,
    "align": Aligner,
    "protocol": Protocol,
    "finetune": Finetuning,
}


class RunSettings(GeneralSettings):
    dataset: Reader
    condition: Condition
    matcher: Matcher
    align: Aligner
    protocol: Protocol
    finetune: Finetuning
    decider: tuple[str, ...]  # those that were named; none means all that the data allows
    deciders: dict[str, Decider]  # those, or else the protocol's usual ones
    decider_settings: Config  # flat: what their files spell out, and do not refer to
    trainer: TrainerSettings
    options: Options

    @classmethod
    def build(cls, config: Config, general: GeneralSettings, options: Options) -> Self:
        """From a config that the user wrote. `config["decider"]` holds each one's, by name."""
        parts: Config = {name: part.build(config[name]) for name, part in _PARTS.items()}
        parts["align"] = parts["align"].suited_to(parts["matcher"].trained_crop)
        named = {
            name: Decider.build(own, f"decider.{name}")
            if own
            else Decider.named(name, general, options)
            for name, own in config["decider"].items()
        }
        usual = () if named else parts["protocol"].deciders
        settings = cls(
            **dict(general),
            **parts,
            decider=tuple(named),
            deciders=named | {name: Decider.named(name, general, options) for name in usual},
            decider_settings=config["decider_settings"],
            trainer=TrainerSettings.build(config),
            options=options,
        )
        settings.conditions_used()  # a wrong name is refused now
        return settings

    @classmethod
    def restore(cls, saved: Config, options: Options) -> Self:
        """From a cell's config.yaml, which may have been saved by anyone. Callbacks are lost."""
        with explained():
            general = GeneralSettings(
                **{k: v for k, v in saved.items() if k in GeneralSettings.model_fields}
            )
        config = {name: options.restore(name, saved[name]) for name in _PARTS}
        config["decider"] = {
            name: options.restore("decider", own) for name, own in saved["deciders"].items()
        }
        config["trainer"] = options.restore("trainer", saved["trainer"] | {"kind": "default"})
        del config["trainer"]["kind"]
        return cls.build(config | {"decider_settings": {}, "callbacks": {}}, general, options)

    @property
    def trained_on(self) -> "RunSettings | None":
        """The cell that gives the training searches, where that is another one."""
        name, group = self.protocol.transfer
        if not (name or group):
            return None
        known = name and self.options.find("condition", name)
        condition = (
            condition_named(name, self.options) if name and known else name and Captured(name=name)
        )
        changes = {"condition": condition or self.condition, "group": group or self.group}
        return self.model_copy(update=changes)

    @property
    def copies(self) -> dict[str, Condition]:
        """The conditions under which the gallery may be enrolled again, by name."""
        wanted = [name for decider in self.deciders.values() for name in decider.scorer.copies]
        return copies_to_enrol(self, dict.fromkeys(wanted), self.options)

    @property
    def degradation(self) -> Condition | None:
        """The condition under which some of the gallery's images are enrolled."""
        if not (name := self.protocol.degradation):
            return None
        return copy_conditions([name], self.options, "protocol.gallery_condition")[name]

    @property
    def tuning_conditions(self) -> list[Condition]:
        names = getattr(self.finetune, "degraded", ())
        return list(copy_conditions(names, self.options, "finetune.degraded").values())

    def checks_quality(self, decider: Decider) -> bool:
        """Whether it is given the degraded copies, and the vectors that show damage.

        A gallery always gives them. A sweep measures the baselines without, unless `as_gallery`,
        or unless the matcher is distilled: its student must then be calibrated too.
        """
        calibrated = not decider.rule(self.protocol.labelled).portable
        return bool(decider.scorer.copies) or (calibrated and (self.as_gallery or self._distilled))

    @property
    def _distilled(self) -> bool:
        came_tuned = getattr(self.matcher, "tuned", None)
        return (
            self.matcher.load("cpu").info.distilled
            if came_tuned
            else isinstance(self.finetune, Distil)
        )

    def conditions_used(self) -> list[Condition]:
        probes = [self.condition, (self.trained_on or self).condition]
        enrolled = [*self.copies.values(), *filter(None, [self.degradation])]
        return [*probes, *enrolled, *self.tuning_conditions]

    @property
    def outside_modules(self) -> frozenset[str]:
        """Where the parts that it runs are defined, osrank's own among them."""
        parts = [
            *(getattr(self, name) for name in _PARTS),
            *self.deciders.values(),
            *self.conditions_used(),
        ]
        modules = [module for part in parts for module in part.modules()]
        return frozenset([*modules, *target_modules(self.trainer.model_dump())])

    def resolved(self) -> Config:
        """Every setting that can change a result, as plain values."""
        unsaid = ("out", "tracking", "objective", "options", "deciders", "decider_settings")
        values = {name: plain(value) for name, value in self if name not in unsaid}
        groups: Config = values.pop("trainer")
        return values | groups

    def planned(self) -> PlannedCell:
        labels: dict[str, str | int] = {"group": self.group, "seed": self.seed}
        labels = {
            name: labels[name] if name in labels else getattr(self, name).label for name in LABELS
        }
        values = flattened(self.resolved()) | self.decider_settings
        words = [str(labels[name])[:20] for name in ("dataset", "group", "condition", "matcher")]
        name = re.sub(r"[^\w-]", "_", "-".join(words), flags=re.ASCII)
        cell_id = f"{name}-seed{self.seed}-{digest(values)[:10]}"
        return PlannedCell(id=cell_id, labels=labels, settings=values)

    def path_keys(self) -> list[str]:
        """The settings that hold paths, which can name people or machines."""
        typed = {
            f"{group}.{name}"
            for group in _PARTS
            for name, value in getattr(self, group)
            if isinstance(value, Path)
        }
        return [
            key
            for key, value in self.planned().settings.items()
            if key in typed or key.endswith("dirpath") or named_file(value)
        ]


@cache
def cell_code() -> str:
    """Names the source and the libraries that this process computes a cell with."""
    packages = [path.parent.name for path in sorted(SOURCE.glob("*/__init__.py"))]
    computing = (name for name in packages if name not in _BYSTANDERS)
    return digest(__version__, code_digest(*computing, trains=True))[:16]


@cache
def versions() -> dict[str, str]:
    return {
        "osrank": __version__,
        CODE: cell_code(),
        "python": platform.python_version(),
        **library_versions(),
        "hydra-core": version("hydra-core"),
    }
