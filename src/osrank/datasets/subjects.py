"""Whose face a file holds, told from its folders or its name.

Merging several people into one subject gives strangers a name, so names that could mean either
are refused.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.datasets.settings import SubjectRule
from osrank.files.discovery import without_extension
from osrank.files.names import base_name

# Words for a set of people's photos, for any one photo or person, and for one person's occasions.
_COLLECTION = re.compile(
    r"photos?|images?|imgs?|pictures?|pics|faces|headshots|portraits|data(sets?|base)?|people"
    r"|persons|subjects|identities|staff|employees|students|members|users|gallery|known|lfw"
    r"|train(ing)?|archive|export|downloads?|backup|crops|aligned|embeddings|features|vectors"
    r"|dcim|folder|all|my|of"
)
_ANYONE = re.compile(
    r"img|image|dscn?|pxl|photo|pic|picture|frame|face|crop|file|sample|embedding|vector"
    r"|id|person|subject|user|emp|employee|student|member|staff"
)
_OCCASION = re.compile(
    r"front(al)?|profiles?|left|right|side|up|down|neutral|smil(e|ing)|happy|sad|(sun)?glasses"
    r"|mask(ed)?|old(er)?|new(er)?|recent|extra|more|misc|other|originals?|raw|edited|session|day"
    r"|visit|take|shot|cam(era)?|video|clip|phone|selfies?|passport|badge|work|office|home"
    r"|holidays?|vacation|party|wedding|indoors?|outdoors?|gallery|probes?|enroll?(ment)?"
)
_DATE = re.compile(r"(?<!\d)(19|20)\d\d(\d{4})?(?!\d)")
_MANY_FOLDERS = 4  # in a lone subject's folder, unless their names say that they are occasions


def subjects_from_paths(keys: Sequence[str], rule: SubjectRule) -> list[str]:
    """Each key's subject by a rule; empty for a file outside every subject's folder."""
    if goes_by_folder(keys, rule):
        return [key.partition("/")[0] if "/" in key else "" for key in keys]
    stems = [without_extension(base_name(key)) for key in keys]
    if rule == "first_underscore":
        return list(map(_first, stems))
    if rule == "last_underscore":
        return list(map(_all_but_last, stems))
    return stems if rule == "whole_name" else _subjects_in_names(stems)


def goes_by_folder(keys: Sequence[str], rule: SubjectRule) -> bool:
    return rule == "folder" or (rule == "auto" and any("/" in key for key in keys))


def is_subjects_own(folder: str, names: Sequence[str]) -> bool:
    """Whether the one folder of all these files, and not their names, says who is in them."""
    named = all("_" in name and not _ANYONE.fullmatch(_first(name).lower()) for name in names)
    return not named and not _is_collection(folder)


def require_subject_folders(root: Path, keys: Sequence[str]) -> None:
    """Refuse a folder whose subjects lie further down, as an archive's do once it is unpacked."""
    folders = _by_folder(keys)
    for name, inside in folders.items():
        if 2 * len(inside) <= len(keys):
            continue
        alone, shown = len(folders) == 1, root / name
        if alone and _is_collection(name) and not _by_folder(inside):
            raise OsrankError(
                f"{shown} holds photos but no folder for each subject; move them into such "
                "folders, or name this one after the one person whom they show"
            )
        if deeper := _folder_of_people(name, inside, alone):
            raise OsrankError(
                f"{root / deeper} seems to hold a folder for each subject, and all would become "
                f"the subject {name!r}; give {root / deeper} instead, or, if they are one "
                f"person, move the photos straight into a folder of that person's name"
            )


def _folder_of_people(name: str, keys: Sequence[str], alone: bool, top: bool = True) -> str | None:
    """The path, from `name` on, of a folder that has people's folders in it, not one person's."""
    folders = _by_folder(keys)
    if 2 * sum(map(len, folders.values())) <= len(keys):
        return None
    if len(folders) == 1:
        ((only, inside),) = folders.items()
        if below := _folder_of_people(only, inside, alone, top=False):
            return f"{name}/{below}"
        return name if _is_collection(name) else None
    if _is_collection(name) and (top or not _are_occasions(list(folders))):
        return name
    if _bear_name(name, keys) or _are_occasions(list(folders)):
        return None
    if all(_is_full_name(folder) and _bear_name(folder, own) for folder, own in folders.items()):
        return name
    if not alone or _is_full_name(name):
        return None
    return name if len(folders) >= _MANY_FOLDERS or all(map(_is_full_name, folders)) else None


def _by_folder(keys: Sequence[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for key in keys:
        folder, slash, rest = key.partition("/")
        if slash:
            folders[folder].append(rest)
    return folders


def _bear_name(name: str, keys: Sequence[str]) -> bool:
    """Whether most of the files are named after a folder."""
    start = "".join(_words(name)) or name
    return 2 * sum("".join(_words(base_name(key))).startswith(start) for key in keys) > len(keys)


def _are_occasions(names: Sequence[str]) -> bool:
    dated = (_DATE.search(name) or any(map(_OCCASION.fullmatch, _letters(name))) for name in names)
    return 2 * sum(map(bool, dated)) >= len(names)


def _subjects_in_names(stems: Sequence[str]) -> list[str]:
    """`Ann_2` and `Ann_left` are Ann's, but `Al_Gore` and `Al_Sharpton` are two people."""
    compound = sorted({stem for stem in stems if "_" in stem})
    if _end_in_shots(compound):
        subjects = list(map(_all_but_last, stems))
    else:
        subjects = [re.sub(r"(?<=.)_\d+$", "", stem) for stem in stems]
    namesakes = defaultdict(set)
    for subject in subjects:
        namesakes[_first(subject)].add(subject)
    for stem, subject in zip(stems, subjects, strict=True):
        may_be_shorter = "_" in subject and (subject != stem or len(namesakes[_first(stem)]) > 1)
        is_anyone = subject != stem and _ANYONE.fullmatch(subject.lower())
        if is_anyone or (may_be_shorter and not _is_full_name(subject)):
            rules = {
                _first(stem): "first_underscore",
                _all_but_last(stem): "last_underscore",
                stem: "whole_name",
            }
            choices = " or ".join(f"dataset.subject_from={r} for {n!r}" for n, r in rules.items())
            raise OsrankError(
                f"cannot tell where the subject ends in the name {stem!r}; "
                f"put each subject's files in a folder, or set {choices}"
            )
    return subjects


def _end_in_shots(stems: Sequence[str]) -> bool:
    """Whether what follows the last underscore tells one subject's photos apart."""
    heads, tails = list(map(_all_but_last, stems)), [stem.rpartition("_")[2] for stem in stems]
    people, poses = len(set(heads)), len(set(tails))
    recurring = min(people, poses) > 1 and len(stems) > 0.8 * people * poses  # the same for all
    return recurring or all(
        re.search(r"\d", stem) or re.fullmatch("[a-z]", tail) or _OCCASION.fullmatch(tail.lower())
        for stem, tail in zip(stems, tails, strict=True)
    )


def _is_collection(name: str) -> bool:
    words = _letters(name)
    numbered = re.search(r"\d", name) and any(map(_ANYONE.fullmatch, words))  # `staff 7` is one
    return bool(words) and not numbered and all(map(_COLLECTION.fullmatch, words))


def _is_full_name(name: str) -> bool:
    """Such as `Ann Lee` or `Amer_al-Saadi`."""
    parts = re.split(r"[ _]+", name)
    capitals = len(parts) > 1 and parts[0][:1].isupper() and any(map(str.isupper, parts[-1]))
    return capitals and not re.search(r"\d", name) and not any(map(_is_collection, parts))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _letters(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


def _first(stem: str) -> str:
    return stem.partition("_")[0] or stem


def _all_but_last(stem: str) -> str:
    return stem.rpartition("_")[0] or stem
