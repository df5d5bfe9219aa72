"""Finding a system by its name or by the path of its file."""

import ast
import hashlib
import sys
import traceback
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from pyromt.errors import UserError

if TYPE_CHECKING:
    from pyromt.systems.system import System

_PACKAGE = "pyromt.models"


def catalogue() -> dict[str, str]:
    """Each built-in system's name and the first line of its story. Imports none of them."""
    return {
        name: (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        for name, path in _built_in().items()
    }


def find(model: str | Path | type[System]) -> type[System]:
    """The class of a system, from a name (`micvae`), a path (`models/micvae.py`) or the class."""
    if isinstance(model, type):
        return model
    path, built_in = Path(model), _built_in()
    if str(model) in built_in:
        return _system_in(import_module(f"{_PACKAGE}.{model}"))
    if path.suffix != ".py" or not path.is_file():
        raise UserError(
            f"There is no model {str(model)!r}. Give the path of a .py file, or one of: "
            f"{', '.join(built_in)}."
        )
    source = path.read_bytes()
    if path.stem in built_in and source == built_in[path.stem].read_bytes():
        return find(path.stem)
    return _system_in(_load(path, source))


def built_in_name(system: type[System]) -> str | None:
    package, _, name = system.__module__.rpartition(".")
    return name if package == _PACKAGE and name in _built_in() else None


def _built_in() -> dict[str, Path]:
    folder = Path(import_module(_PACKAGE).__path__[0])
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def _load(path: Path, source: bytes) -> ModuleType:
    """As a module of the zoo, so that a copy's relative imports work from any folder."""
    name = f"{_PACKAGE}._own_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, Exception):
                raise UserError(_fault_in(path, error)) from error
            raise
    return sys.modules[name]


def _fault_in(path: Path, error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else path  # a SyntaxError gives its own line
    return f"Cannot load {where}: {type(error).__name__}: {error}"


def _system_in(module: ModuleType) -> type[System]:
    from pyromt.systems.system import System

    systems = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, System)
        and value.__module__ == module.__name__
    ]
    if not systems:
        raise UserError(f"{module.__file__} defines no subclass of System or Translator.")
    return systems[-1]
