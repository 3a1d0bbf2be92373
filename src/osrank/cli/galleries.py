"""The commands enrol, identify and gallery. Hydra is imported only if there are overrides."""

import argparse
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrank.cli import add_config_dir, parser_for
from osrank.core.errors import OsrankError
from osrank.core.hardware import DeviceChoice
from osrank.core.options import Config, Options, flattened, merged, nested
from osrank.core.terminal import printable, show

if TYPE_CHECKING:
    from osrank.datasets import Source
    from osrank.gallery.gallery import Gallery

PARTS = ("matcher", "align", "device")
DECIDING = ("decider", "mlp", "nac", "adapted")  # the settings that an enrolment remembers too
FEW_PHOTOS = 100  # the CPU has answered them before a GPU has started
_OVERRIDE = re.compile(r"[+~]*[a-z_][\w.]*=")


def enrol(argv: Sequence[str]) -> int:
    """Add faces to a gallery, making it if need be. All of an enrolment is kept, or none of it."""
    parser = _faces_parser(
        enrol, "example: osrank enrol staff photos/ matcher=onnx matcher.weights=model.onnx"
    )
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a folder per subject, a manifest, photos or saved embeddings; "
        "and overrides of matcher, align, decider, adapted, nac and mlp, which the gallery "
        "remembers, or of device",
    )
    parser.add_argument("--subject", metavar="NAME", help="whom all the sources show")
    parser.add_argument(
        "--strangers",
        nargs="+",  # or the rest of a shell's *.jpg would be enrolled under --subject
        action="extend",
        default=[],
        metavar="PATH",
        help="faces of other people, stored only to calibrate",
    )
    parser.add_argument(
        "--no-crops", action="store_true", help="keep no pictures; the gallery cannot be tuned"
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as one object")
    arguments = parser.parse_intermixed_args(argv)
    sources, overrides = split_overrides(arguments.sources)
    strangers, more_overrides = split_overrides(arguments.strangers)
    overrides += more_overrides
    deciding = [each for each in overrides if group_of(each) in DECIDING]
    if not (sources or strangers or deciding):
        parser.error("give at least one SOURCE")

    from osrank.align import Aligner
    from osrank.cli.gallery_text import enrolment_lines

    overrides = [each for each in overrides if each not in deciding]
    done = open_gallery(arguments, overrides).enrol(
        *with_settings(sources, overrides),
        subject=arguments.subject,
        strangers=as_strangers(strangers, overrides),
        face=arguments.face,
        keep_crops=not arguments.no_crops,
        settings=decider_settings(deciding, Options.at(arguments.config_dir)),
    )
    show([json.dumps(asdict(done))] if arguments.json else enrolment_lines(done))
    if (sources or strangers) and not (done.added or done.strangers or done.already):
        faceless = any(drop.reason == Aligner.failure for drop in done.left_out)
        advice = "; ready crops need align=none" * faceless
        raise OsrankError(f"nothing could be enrolled, for the reasons above{advice}")
    return 0


def identify(argv: Sequence[str]) -> int:
    """Ask whether each face is in a gallery, at a false-match rate that you choose."""
    parser = _faces_parser(
        identify, "The exit status is 0 whenever every file could be read, whatever the decisions."
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="photos, folders or saved embeddings; and matcher.weights=FILE if that has moved",
    )
    parser.add_argument(
        "--fpir",
        type=float,
        default=0.01,
        metavar="RATE",
        help="the share of strangers who may be wrongly matched (default: %(default)s)",
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="candidates (default: 5)")
    parser.add_argument(
        "--decider",
        metavar="NAME",
        help="adapted, rank_mlp, max_score, cosine, nac, local_score, s_norm, evm or your own "
        "(default: the one that the gallery remembers, or else adapted)",
    )
    parser.add_argument(
        "--strangers",
        action="append",
        default=[],
        metavar="PATH",
        help="faces of other people, to calibrate this search on; may be repeated",
    )
    parser.add_argument(
        "--together",
        action="store_true",
        help="each PATH, such as a folder of frames or an animation, shows one person and gets "
        "one answer",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one object per face and line")
    output.add_argument("--csv", action="store_true", help="print one row per face")
    output.add_argument("--html", type=Path, metavar="FILE", help="write a page with the pictures")
    arguments = parser.parse_intermixed_args(argv)
    paths, overrides = split_overrides(arguments.paths)
    if not paths:
        parser.error("give at least one PATH")
    page = _page_path(arguments)

    from osrank.cli import gallery_text as text

    opened = open_gallery(arguments, overrides, _device_for(paths))
    answers = opened.identify(
        *with_settings(paths, overrides),
        fpir=arguments.fpir,
        top=arguments.top,
        decider=arguments.decider,
        strangers=as_strangers(arguments.strangers, overrides),
        face=arguments.face,
        together=arguments.together,
        pictures=bool(page),
    )
    if arguments.json:
        show(text.json_lines(answers))
    elif arguments.csv:
        print(text.as_csv(answers), end="")
    elif page:
        from osrank.cli.pages.identify import write_identify_page

        write_identify_page(page, opened, answers, arguments.fpir, arguments.decider)
        show([*text.closing(answers, arguments.fpir), f"Wrote {page}"])
    else:
        show(text.identification_lines(answers, arguments.fpir))
    if unread := text.unread(answers):
        files = text.counted(len(unread), "frame" if arguments.together else "file")
        raise OsrankError(f"{files} could not be read, such as {printable(unread[0])}")
    return 0


def gallery(argv: Sequence[str]) -> int:
    """List, check, remove, describe or tune a gallery's subjects."""
    parser = argparse.ArgumentParser("osrank gallery", description=gallery.__doc__)
    commands = parser.add_subparsers(required=True, metavar="list|check|remove|info|tune")
    parsers = {}
    runs = {"list": _list, "check": _check, "remove": _remove, "info": _info, "tune": _tune}
    for name, run in runs.items():
        parsers[name] = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        parsers[name].add_argument("gallery", type=Path, metavar="GALLERY")
        add_config_dir(parsers[name])
        parsers[name].set_defaults(run=run)
    listing, check, remove, info, tune = parsers.values()
    listing.add_argument("--json", action="store_true", help="print one object per subject")
    check.add_argument("overrides", nargs="*", help="matcher.weights=FILE, if that has moved")
    output = check.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one object")
    output.add_argument(
        "--html", type=Path, metavar="FILE", help="write a page with the pictures and the repairs"
    )
    remove.add_argument("subjects", nargs="*", metavar="SUBJECT")
    remove.add_argument(
        "--image",
        action="append",
        default=[],
        metavar="NAME_OR_ID",
        help="erase one photo; may be repeated",
    )
    remove.add_argument("--strangers", action="store_true", help="erase the stored strangers")
    info.add_argument("--verify", action="store_true", help="check every file's checksum first")
    info.add_argument("--json", action="store_true", help="print one object")
    tune.add_argument("overrides", nargs="*", help="such as finetune=adapter finetune.epochs=10")
    tune.add_argument(
        "--hold-out",
        type=float,
        metavar="SHARE",
        help="subjects kept out of tuning, to calibrate on "
        "(default: 0.25; with finetune=bn and the like, none if 200 strangers are stored)",
    )
    tune.add_argument("--undo", action="store_true", help="go back to the untuned matcher")
    named = parsers.get(argv[0]) if argv else None  # subparsers cannot intermix their arguments
    arguments = named.parse_intermixed_args(argv[1:]) if named else parser.parse_args(argv)
    arguments.run(arguments)
    return 0


def _list(arguments: argparse.Namespace) -> None:
    """Show each subject, and how many images they have."""
    from osrank.cli.gallery_text import subject_lines

    subjects = open_gallery(arguments, device="cpu").subjects()
    show([json.dumps(asdict(s)) for s in subjects] if arguments.json else subject_lines(subjects))


def _check(arguments: argparse.Namespace) -> None:
    """List suspect photos and subjects, and the share of its own photos that it recognises."""
    from osrank.cli.gallery_text import check_lines

    page, opened = _page_path(arguments), open_gallery(arguments, arguments.overrides)
    check = opened.check()
    show([json.dumps(asdict(check))] if arguments.json else check_lines(check))
    if page:
        from osrank.cli.pages.check import write_check_page

        write_check_page(page, opened, check)
        show([f"Wrote {page}"])


def _remove(arguments: argparse.Namespace) -> None:
    """Erase subjects or single photos from every file of the gallery."""
    from osrank.cli.gallery_text import counted

    if not (arguments.subjects or arguments.image or arguments.strangers):
        raise OsrankError(
            "there is nobody to remove; name a SUBJECT, or give --image NAME_OR_ID or --strangers"
        )
    opened = open_gallery(arguments)
    done = opened.remove(*arguments.subjects, images=arguments.image, strangers=arguments.strangers)
    if done.resumed:
        print("Finished a removal that had been interrupted.")
    print(f"Erased {counted(done.images, 'image')}.")
    if done.tuning_undone:
        print("The tuned weights had learnt from them, so those are erased too; tune again.")


def _info(arguments: argparse.Namespace) -> None:
    """Show the gallery's size, its matcher, and the lowest false-match rate that it supports."""
    from osrank.cli.gallery_text import info_lines

    info = open_gallery(arguments, device="cpu").info(verify=arguments.verify)
    show([json.dumps(asdict(info))] if arguments.json else info_lines(info))


def _tune(arguments: argparse.Namespace) -> None:
    """Teach the gallery's matcher to read blurred and low-resolution faces, or fine-tune it."""
    from osrank.cli.gallery_text import info_lines, tuning_lines

    if arguments.undo and (arguments.overrides or arguments.hold_out is not None):
        raise OsrankError("--undo takes no settings; leave them out")
    parts = [override for override in arguments.overrides if group_of(override) in PARTS]
    rest = [override for override in arguments.overrides if override not in parts]
    opened, test = open_gallery(arguments, parts), None
    if arguments.undo:
        opened.undo_tuning()
    else:
        from osrank.sweep.composing import general_settings
        from osrank.training.settings import Finetuning, TrainerSettings

        groups = ("finetune", "trainer", "callbacks", "seed", *PARTS)
        config = compose(rest, groups, Options.at(arguments.config_dir), finetune="distil")
        test = opened.tune(
            Finetuning.build(config["finetune"]),
            hold_out=arguments.hold_out,
            seed=general_settings(config).seed,
            trainer=TrainerSettings.build(config),
        )
    show(tuning_lines(test) if test else [])
    show(info_lines(opened.info()))


def _faces_parser(command: Callable[..., int], epilog: str) -> argparse.ArgumentParser:
    """With the arguments that enrol and identify share."""
    parser = parser_for(command, epilog)
    parser.add_argument("gallery", type=Path, metavar="GALLERY", help="the gallery's folder")
    parser.add_argument(
        "--face", choices=("central", "largest"), help="take this one face from each photo"
    )
    return parser


def _page_path(arguments: argparse.Namespace) -> Path | None:
    page: Path | None = arguments.html and arguments.html.expanduser()
    if page and page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise OsrankError(f"--html would overwrite {page}; give it a name such as results.html")
    return page


def split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Paths, and KEY=VALUE overrides. A word that names an existing file is a path."""
    overrides = [word for word in words if _OVERRIDE.match(word) and not os.path.lexists(word)]
    return [word for word in words if word not in overrides], overrides


def as_strangers(paths: Sequence[str], overrides: Sequence[str]) -> list["Source"]:
    """A list of labels belongs to the other sources, since strangers need none."""
    return [each.model_copy(update={"labels": None}) for each in with_settings(paths, overrides)]


def with_settings(paths: Sequence[str], overrides: Sequence[str]) -> list["Source"]:
    """The paths with the `dataset.` overrides, which mean what they do in `osrank run`."""
    from osrank.core.parts import explained
    from osrank.datasets import Source

    names = [name for name in Source.model_fields if name != "path"]
    settings: dict[str, Any] = {"columns": {}}
    for override in overrides:
        if group_of(override) == "dataset":
            key, _, value = override.lstrip("+").removeprefix("dataset.").partition("=")
            name, _, column = key.partition(".")
            if name not in names or bool(column) != (name == "columns"):
                known = ", ".join(f"dataset.{name}" for name in names)
                raise OsrankError(
                    f"{override} is neither a file nor a setting of this command, which tells a "
                    f"source's kind by itself; it takes {known.replace('columns', 'columns.NAME')}"
                )
            (settings["columns"] if column else settings)[column or name] = value
    with explained("dataset"):
        return [Source(path=Path(path), **settings) for path in paths]


def group_of(override: str) -> str:
    return re.split("[.=]", override.lstrip("+~"))[0]


def _device_for(paths: Sequence[str]) -> DeviceChoice:
    from osrank.files.discovery import IMAGE_SUFFIXES

    photos = all(Path(path).suffix.lower() in IMAGE_SUFFIXES for path in paths)
    return "cpu" if photos and len(paths) <= FEW_PHOTOS else "auto"


def open_gallery(
    arguments: argparse.Namespace, overrides: Sequence[str] = (), device: DeviceChoice = "auto"
) -> "Gallery":
    """`matcher.x=...` changes what the gallery remembers, and `matcher=...` starts afresh.

    `device` holds unless an override names one.
    """
    from osrank.gallery.gallery import Gallery

    if not (overrides := [each for each in overrides if group_of(each) != "dataset"]):
        return Gallery(arguments.gallery, device=device, config_dir=arguments.config_dir)

    from osrank.align import Aligner
    from osrank.matchers import Matcher
    from osrank.sweep.composing import general_settings, require_set

    options, keys = Options.at(arguments.config_dir), list(map(key_of, overrides))
    recipe = Gallery(arguments.gallery, device="cpu", config_dir=arguments.config_dir).recipe
    saved = {group: getattr(recipe, group, None) for group in ("matcher", "align")}
    named = saved.keys() & set(map(group_of, overrides))
    kept = {group: old for group in named if (old := saved[group]) and group not in keys}
    if deleted := [each for each in overrides if each.startswith("~") and group_of(each) in kept]:
        raise OsrankError(f"{deleted[0]}: a gallery's settings cannot be deleted; give a new value")
    kinds = {group: str(settings["kind"]) for group, settings in kept.items()}
    config = compose(overrides, PARTS, options, **kinds)
    for group, settings in kept.items():
        changes = nested(chosen_settings(config, overrides))[group]
        config[group] = merged(options.restore(group, settings), changes)
    require_set({group: config[group] for group in named})
    return Gallery(
        arguments.gallery,
        matcher=Matcher.build(config["matcher"]) if "matcher" in named else None,
        align=Aligner.build(config["align"]) if "align" in named else None,
        device=general_settings(config).device if "device" in keys else device,
        config_dir=arguments.config_dir,
    )


def decider_settings(overrides: Sequence[str], options: Options) -> Config:
    """What a gallery is to remember of these overrides, such as `{"nac.k": 32}`."""
    if not overrides:
        return {}
    config = compose(overrides, DECIDING, options)
    if len(config["decider"]) > 1:
        raise OsrankError("a gallery remembers one decider; --decider chooses another for a search")
    settings = chosen_settings(config, [each for each in overrides if key_of(each) != "decider"])
    if any("._" in key for key in settings):
        raise OsrankError("a gallery remembers no _target_; write it in the decider's config file")
    return settings | ({"decider": next(iter(config["decider"]))} if config["decider"] else {})


def compose(
    overrides: Sequence[str], groups: Sequence[str], options: Options, **defaults: str
) -> Config:
    for override in overrides:
        if group_of(override) not in groups:
            raise OsrankError(
                f"{override} is neither a file nor a setting of this command; "
                f"it takes {', '.join(groups)}, and the options under --help"
            )
    from osrank.sweep.composing import load_config

    return load_config(overrides, options, **{"matcher": "adaface"} | defaults)


def chosen_settings(config: Config, overrides: Sequence[str]) -> Config:
    """The flat settings of `config` that `overrides` set."""
    starts = tuple(f"{key_of(each)}." for each in overrides)
    return {key: value for key, value in flattened(config).items() if f"{key}.".startswith(starts)}


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]
