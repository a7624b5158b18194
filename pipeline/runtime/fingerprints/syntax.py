"""Static analysis of one Python file: its imports, and a hash that ignores comments and formatting."""

import ast
import warnings
from dataclasses import dataclass, field
from importlib.util import resolve_name
from typing import Any

import xxhash


@dataclass
class ModuleSummary:
    digest: str = ""
    imports: set[str] = field(default_factory=set)  # absolute names; `from a import b` gives `a.b`
    declared_libraries: set[str] = field(default_factory=set)  # from `libraries = ("name", ...)`
    string_literals: set[str] = field(default_factory=set)
    uses_own_path: bool = False  # whether it refers to `__file__` or imports `importlib.resources`


def summarize_module(source: bytes, package: str) -> ModuleSummary:
    """Analyze `source` without executing it. Relative imports are resolved against `package`."""
    summary = ModuleSummary()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError:  # Only the stages that import the module should fail.
        return ModuleSummary(xxhash.xxh3_128_hexdigest(source))

    def serialize(value: Any) -> Any:
        """Omit empty fields, which differ between Python versions, as does the output of `ast.dump`."""
        if isinstance(value, list):
            return [serialize(item) for item in value if not is_inert(item)]
        if not isinstance(value, ast.AST):
            return value
        record_node(summary, value, package)
        fields = ((name, serialize(child)) for name, child in ast.iter_fields(value))
        return type(value).__name__, [
            (name, child) for name, child in fields if child is not None and child != []
        ]

    summary.digest = xxhash.xxh3_128_hexdigest(ascii(serialize(tree)).encode())
    summary.uses_own_path |= any(name.startswith("importlib.resources") for name in summary.imports)
    return summary


def is_inert(node: object) -> bool:
    """Return whether a statement has no effect at run time: a docstring, `pass` or `if TYPE_CHECKING`."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def record_node(summary: ModuleSummary, node: ast.AST, package: str) -> None:
    match node:
        case ast.Name(id=name):
            summary.uses_own_path |= name == "__file__"
        case ast.Constant(value=str(text)):
            summary.string_literals.add(text)
        case ast.Import(names=aliases):
            summary.imports.update(alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            names = ("." * level + ".".join(filter(None, [module, alias.name])) for alias in aliases)
            summary.imports.update(resolve_import(name, package) for name in names)
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            summary.imports.add(resolve_import(name, package))
        case (
            ast.Assign(targets=[ast.Name(id="libraries")], value=ast.Tuple(elts=items) | ast.List(elts=items))
            | ast.AnnAssign(
                target=ast.Name(id="libraries"), value=ast.Tuple(elts=items) | ast.List(elts=items)
            )
        ):
            summary.declared_libraries.update(
                str(item.value) for item in items if isinstance(item, ast.Constant)
            )


def resolve_import(name: str, package: str) -> str:
    """Return the absolute form of `name`, or "" for a relative import beyond the top-level package."""
    try:
        return resolve_name(name, package)
    except ImportError:
        return ""
