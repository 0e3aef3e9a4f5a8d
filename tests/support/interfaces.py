"""The public names of a module, and the parameters of each."""

import importlib
import inspect
import typing


def parameters(function):
    """Each with "=" after it if it may be left out. None for what isn't a function or a class of ours."""
    if not (inspect.isfunction(function) or inspect.ismethod(function) or inspect.isclass(function)):
        return None
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    named = (each for each in found if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
    return [each.name + "=" * (each.default is not each.empty) for each in named]


def interface(module_name):
    module, found = importlib.import_module(module_name), {}
    source = f"\n{inspect.getsource(module)}"
    for name, value in vars(module).items():
        defined_here = any(
            f"\n{start}" in source for start in (f"def {name}(", f"class {name}", f"{name} =", f"{name}:")
        )
        if name.startswith("_") or isinstance(value, typing.TypeVar) or not defined_here:
            continue
        found[name] = parameters(value) if getattr(value, "__module__", None) == module_name else None
        if inspect.isclass(value) and value.__module__ == module_name:
            members = [member for member in vars(value) if not member.startswith(("_", "model_"))]
            found |= {f"{name}.{member}": parameters(getattr(value, member, None)) for member in members}
    return found
