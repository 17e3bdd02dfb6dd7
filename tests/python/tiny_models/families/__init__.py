"""A file for each family. Every Family that one defines is registered, and thereby tested."""

import importlib
import pkgutil

from ..family import Family

_MODULES = [importlib.import_module(f".{m.name}", __name__) for m in pkgutil.iter_modules(__path__)]
FAMILIES = {
    value.name: value
    for module in _MODULES
    for value in vars(module).values()
    if isinstance(value, Family)
}
