"""Read insightface's .bin pair files, which are pickles, without running any code that they name."""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.text import reading, refuse_web_page
from faceaudit.errors import UserError


class PairFile(NamedTuple):
    """Encoded images, of which 2i and 2i + 1 form pair i, and whether each pair shows one person."""

    images: list[bytes]
    genuine: list[bool]


def read_bin(path: Path) -> PairFile:
    """Read a pair file written by Python 2 or 3, whose images are bytes or NumPy arrays of bytes."""
    with reading(path):
        content = path.read_bytes()
    refuse_web_page(path, content[:200].decode("latin-1"))
    try:
        images, flags = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        pairs = PairFile([_bytes(image) for image in images], _flags(flags))
    except _NamesCode as error:
        raise UserError(
            f"{path} names the Python code {quoted(error)}, which a pair file has no use for and which was not run; "
            "get the file from the data set's makers"
        ) from None
    except Exception:  # A damaged pickle can raise anything.
        raise UserError(f"{path} is not a .bin pair file, or is damaged or cut short; get it again") from None
    if not pairs.genuine or len(pairs.images) != 2 * len(pairs.genuine):
        raise UserError(f"{path} has {len(pairs.images):,} images for {len(pairs.genuine):,} pairs; get it again")
    return pairs


class _NamesCode(Exception):
    pass


class _Array:
    """Stands in for a NumPy array, scalar or type, and keeps only what is needed to get at the bytes."""

    def __init__(self, kind: Any = None, content: Any = None, *_: Any) -> None:
        self.kind, self.content = kind, content

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if len(state) == 5:  # An array's state; a type's has eight parts.
            _, _, self.kind, _, self.content = state

    def values(self) -> list[int]:
        code = self.kind.kind
        width = {"b1": 1, "u1": 1, "i1": 1, "i4": 4, "i8": 8}[code.decode() if isinstance(code, bytes) else code]
        content = _bytes(self)
        return [int.from_bytes(content[start : start + width], "little") for start in range(0, len(content), width)]


def _bytes(value: Any = b"", *_: Any) -> bytes:
    if isinstance(value, _Array):
        value = value.content
    return value.encode("latin-1") if isinstance(value, str) else value if type(value) is bytes else b"" + value


def _flags(flags: Any) -> list[bool]:
    if isinstance(flags, _Array):
        flags = flags.values()
    return [bool((False, True).index(flag.values()[0] if isinstance(flag, _Array) else flag)) for flag in flags]


_STAND_INS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _bytes,
    **{f"{module}.{name}": _bytes for module in ("builtins", "__builtin__") for name in ("bytes", "bytearray")},
    "numpy.ndarray": _Array,
    "numpy.dtype": _Array,
    **{f"numpy.{core}.multiarray.{name}": _Array for core in ("core", "_core") for name in ("_reconstruct", "scalar")},
    **{f"numpy.{core}.numeric._frombuffer": lambda data, kind, *_: _Array(kind, data) for core in ("core", "_core")},
}
_UNUSED = pickle.DICT + pickle.EMPTY_DICT + pickle.SETITEM + pickle.SETITEMS + pickle.EMPTY_SET + pickle.FROZENSET
_UNUSED += pickle.EXT1 + pickle.EXT2 + pickle.EXT4  # These would get round find_class.


class _Unpickler(pickle._Unpickler):
    """The unpickler written in Python: the one in C allocates whatever size a damaged file states."""

    dispatch: ClassVar = {code: load for code, load in pickle._Unpickler.dispatch.items() if code not in _UNUSED}
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _STAND_INS:
            raise _NamesCode(f"{module}.{name}")
        return _STAND_INS[f"{module}.{name}"]
