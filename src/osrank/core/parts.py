"""Parts: the objects that a config's `_target_` names, whether osrank's or a user's own."""

import inspect
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, get_args

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from osrank.core.code import outside_code_digest
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.core.options import Config, Options, flattened
from osrank.core.settings import Configured, Settings

TARGET = "_target_"


class Part(Configured):
    """One option of a config group: its checked settings, and what it does.

    Each group has a subclass that states its contract. An option subclasses that, and declares
    its settings as typed fields.
    """

    config_group: ClassVar[str]
    kind: str = ""  # the name of its config file

    @classmethod
    def defaults(cls) -> Config:
        """osrank's own parts have theirs in `conf/`. Another part gives its fields defaults."""
        kind = cls.model_fields["kind"].default
        listed = Options().find(cls.config_group, kind) and Options().read(cls.config_group, kind)
        known = (listed or {}).items()
        return {key: value for key, value in known if key in cls.model_fields and value != "???"}

    @classmethod
    def build(cls, config: Mapping[str, Any], key: str = "") -> Self:
        """From a config that the user wrote. Errors call it `key`, or else by its group."""
        key, settings = key or cls.config_group, dict(config)
        if TARGET not in settings:
            raise OsrankError(f"{key} has no {TARGET}; name its class, such as mylab.Mine")
        target = locate(settings.pop(TARGET), key)
        if not (isinstance(target, type) and issubclass(target, cls)):
            return cls.adopt(target, dict(config), key)
        for name, value in settings.items():
            if isinstance(value, dict) and (inner := target.part_class(name)):
                settings[name] = inner.build(value, f"{key}.{name}")
        with explained(key):
            return target.model_validate(settings)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], options: Options) -> Self:
        """From a name and settings that may have been saved by anyone."""
        return cls.build(options.restore(cls.config_group, saved))

    @classmethod
    def adopt(cls, target: Callable[..., Any], config: Config, key: str) -> Self:
        """Wrap a target that is no subclass. A group that takes a library's objects has this."""
        package = ".".join(cls.__module__.split(".")[:2])
        raise OsrankError(f"{key}: {config[TARGET]} must be a subclass of {package}.{cls.__name__}")

    @classmethod
    def part_class(cls, name: str) -> "type[Part] | None":
        """The class of the setting `name`, if it is a part itself."""
        annotation = name in cls.model_fields and cls.model_fields[name].annotation
        choices = (annotation, *get_args(annotation))
        return next((c for c in choices if isinstance(c, type) and issubclass(c, Part)), None)

    @property
    def label(self) -> str:
        """What results call it: its `name` setting if it has one, else its config file."""
        return getattr(self, "name", None) or self.kind or type(self).__name__.lower()

    def changed(self, **settings: Any) -> Self:
        """A checked copy. Unlike `model_copy`, it leaves cached properties behind."""
        return type(self).model_validate(dict(self) | settings)

    def __getstate__(self) -> dict[str, Any]:
        """A launcher sends parts to other processes, where open networks cannot follow."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return super().__getstate__() | {"__dict__": fields}

    def settings(self) -> Config:
        """As plain values, which `restore` takes."""
        return {name: plain(value) for name, value in self}

    @property
    def code(self) -> str:
        """A digest of the source outside osrank that it runs; empty for osrank's own parts."""
        return outside_code_digest(frozenset(self.modules()))

    def modules(self) -> Iterator[str]:
        """Where it and its inner parts are defined."""
        yield from (base.__module__ for base in type(self).__mro__ if issubclass(base, Part))
        for _, value in self:
            yield from value.modules() if isinstance(value, Part) else _target_modules(value)

    def identity(self) -> list[Any]:
        """Changes with its settings, its code, and the content of any file that it names."""
        settings = self.settings()
        texts = (value for value in flattened(settings).values() if isinstance(value, str))
        paths = filter(os.path.isfile, map(os.path.expanduser, texts))
        files = [file_digest(Path(path)) for path in paths]
        return [type(self).__qualname__, settings, self.code, files]


class Adopted(Part):
    """Makes a part of another library's object, which is built only when it is used."""

    config: Config  # its `_target_` and arguments

    @classmethod
    def around(cls, target: Callable[..., Any], config: Config, key: str) -> Self:
        """A setting that the target does not name, and that this class has, is this class's."""
        signature = inspect.signature(target)
        ours = cls.model_fields.keys() - signature.parameters.keys() | {"kind"}
        theirs = {name: value for name, value in config.items() if name not in ours}
        if not theirs.get("_partial_"):
            try:
                signature.bind(*theirs.get("_args_", ()), **_keywords(theirs))
            except TypeError as error:
                raise OsrankError(f"{key}: {config[TARGET]} {error}; check its settings") from None
        with explained(key):
            own = {name: config[name] for name in ours & config.keys()}
            return cls.model_validate(own | {"config": theirs})

    def settings(self) -> Config:
        settings = super().settings()
        arguments: Config = settings.pop("config")
        return settings | arguments


def instantiate(config: Any) -> Any:
    """Call each `_target_` with the settings beside it, innermost first, as Hydra would.

    Hydra's own function is not used, since importing it would slow every gallery command.
    """
    if isinstance(config, list):
        return list(map(instantiate, config))
    if not isinstance(config, dict):
        return config
    keywords = {name: instantiate(value) for name, value in _keywords(config).items()}
    if TARGET not in config:
        return keywords
    call = partial(locate(config[TARGET]), *instantiate(config.get("_args_", [])), **keywords)
    if config.get("_partial_"):
        return call
    try:
        return call()
    except (TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise OsrankError(f"cannot build {config[TARGET]}: {cause}; check its settings") from error


def locate(target: object, key: str = "") -> Any:
    try:
        return pkgutil.resolve_name(str(target))
    except (ImportError, AttributeError, ValueError) as error:
        raise OsrankError(
            f"{key}.{TARGET}={target} cannot be imported ({error}); ".lstrip(".")
            + "check the name, and install its package or add its folder to PYTHONPATH"
        ) from error


def plain(value: Any) -> Any:
    """Settings as JSON's types."""
    if isinstance(value, Part):
        return value.settings()
    if isinstance(value, Settings | dict):
        return {str(name): plain(each) for name, each in dict(value).items()}
    return to_jsonable_python(value)


@contextmanager
def explained(key: str = "") -> Iterator[None]:
    """Turn a wrong setting beneath `key` into one line that names it as an override."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        steps = (step for step in first["loc"] if isinstance(step, str) and step.isidentifier())
        name = ".".join(filter(None, [key, *steps]))
        if first["type"] == "missing":
            raise OsrankError(f"{name} must be set; add {name}=... to the command") from None
        shown = "" if isinstance(first["input"], dict) else f"={first['input']}"
        raise OsrankError(f"{name}{shown}: {first['msg'].removeprefix('Value error, ')}") from None


def _keywords(config: Config) -> Config:
    special = (TARGET, "_args_", "_partial_", "_convert_", "_recursive_")
    return {name: value for name, value in config.items() if name not in special}


def _target_modules(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from [str(value[TARGET])] if TARGET in value else []
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _target_modules(each)
