"""Parts: the objects that a config's `_target_` names, whether osrank's or a user's own."""

import inspect
import pkgutil
from collections.abc import Callable, Container, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest, outside_code_digest
from osrank.core.options import BUILT_IN, Config, Options, flattened, merged

Rate = Annotated[float, Field(gt=0, lt=1)]
IN_CONF: Any = ...  # stands for a default that is written in conf/, and nowhere else

TARGET = "_target_"


class Settings(BaseModel):
    """Checked when built, and unchangeable afterwards."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Its settings only. Pydantic would add each cached property once it had been used."""
        yield from self._fields().items()
        yield from (self.model_extra or {}).items()

    def _fields(self) -> Config:
        return {name: getattr(self, name) for name in type(self).model_fields}


class Configured(Settings):
    """Settings that take their defaults from `conf/`, so that Python callers get the same."""

    config_key: ClassVar[str] = ""  # where they stand in config.yaml; empty for its top

    @classmethod
    def defaults(cls) -> Config:
        listed = BUILT_IN.read("", "config")
        return dict(listed[cls.config_key]) if cls.config_key else listed

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: Any) -> Any:
        return _defaults_of(cls) | values if isinstance(values, dict) else values


@cache
def _defaults_of(settings: type[Configured]) -> Config:
    """Those in `conf/`, for the fields that have no default of their own."""
    required = {name for name, field in settings.model_fields.items() if field.is_required()}
    return {k: v for k, v in settings.defaults().items() if k in required and v != "???"}


class Part(Configured):
    """One option of a config group: its checked settings, and what it does.

    Each group has a subclass that states its contract. An option subclasses that, and declares
    its settings as typed fields.
    """

    config_group: ClassVar[str]
    common: ClassVar[str] = ""  # the file in conf/common/ with the defaults that subclasses inherit
    kind: str = ""  # the name of its config file

    @classmethod
    def defaults(cls) -> Config:
        files = [(cls.config_group, cls.model_fields["kind"].default), ("common", cls.common)]
        return next((BUILT_IN.read(*file) for file in files if BUILT_IN.find(*file)), {})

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
    def option(cls, name: str, /, config_dir: str | Path | None = None, **settings: Any) -> Self:
        """The option with this name, as `group=name` on the command line gives it."""
        options = Options.at(config_dir)
        return cls.build(merged(options.read(cls.config_group, name) | {"kind": name}, settings))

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

    def anchored(self) -> Self:
        """With absolute paths, so that it means the same from any working folder."""
        paths = {name: path for name, path in self if isinstance(path, Path)}
        return self.changed(**{name: path.expanduser().absolute() for name, path in paths.items()})

    def __getstate__(self) -> dict[str, Any]:
        """A launcher sends parts to other processes, where open networks cannot follow."""
        return super().__getstate__() | {"__dict__": self._fields()}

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
            yield from value.modules() if isinstance(value, Part) else target_modules(value)

    def identity(self) -> list[Any]:
        """Changes with its settings, its code, and the content of any file that it names."""
        return [type(self).__qualname__, self.file_contents(), self.code]

    def file_contents(self, without: Container[str] = ()) -> Config:
        """Its flat settings, with the digest of each file in place of its path."""
        settings = {k: v for k, v in flattened(self.settings()).items() if k not in without}
        return {k: file_digest(path) if (path := named_file(v)) else v for k, v in settings.items()}


class Adopted(Part):
    """Makes a part of another library's object, which is built only when it is used."""

    config: Config  # its `_target_` and arguments

    @classmethod
    def around(cls, target: Callable[..., Any], config: Config, key: str) -> Self:
        """A setting that the target does not name, and that this class has, is this class's."""
        ours = cls.model_fields.keys() - inspect.signature(target).parameters.keys() | {"kind"}
        theirs = {name: value for name, value in config.items() if name not in ours}
        check_arguments(theirs, key)
        with explained(key):
            own = {name: config[name] for name in ours & config.keys()}
            return cls.model_validate(own | {"config": theirs})

    def anchored(self) -> Self:
        files = {
            name: str(path) for name, text in self.config.items() if (path := named_file(text))
        }
        return super().anchored().changed(config=self.config | files)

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
        cause = " ".join(str(error).partition(" [type=")[0].split())  # without pydantic's links
        raise OsrankError(f"cannot build {config[TARGET]}: {cause}; check its settings") from error


def check_arguments(config: Config, key: str) -> None:
    """Refuse settings that the `_target_` does not take, without calling it."""
    signature = inspect.signature(locate(config.get(TARGET), key))
    bind = signature.bind_partial if config.get("_partial_") else signature.bind
    try:
        bind(*config.get("_args_", ()), **_keywords(config))
    except TypeError as error:
        raise OsrankError(f"{key}: {config[TARGET]} {error}; check its settings") from None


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
    return to_jsonable_python(value, fallback=_from_array)


def _from_array(value: Any) -> Any:
    """A number or list from NumPy or pandas, such as a setting taken from a table of results."""
    if not hasattr(value, "tolist"):
        raise OsrankError(f"a setting cannot be a {type(value).__name__}; give plain values")
    return value.tolist()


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


def named_file(value: object) -> Path | None:
    """The file that a setting names, if it names one."""
    with suppress(TypeError, OSError, RuntimeError):
        if (path := Path(value).expanduser().absolute()).is_file():  # type: ignore[arg-type]
            return path
    return None


def _keywords(config: Config) -> Config:
    special = (TARGET, "_args_", "_partial_", "_convert_", "_recursive_")
    return {name: value for name, value in config.items() if name not in special}


def target_modules(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from [str(value[TARGET])] if TARGET in value else []
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from target_modules(each)
