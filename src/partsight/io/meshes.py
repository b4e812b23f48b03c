"""Reads STL, OBJ and PLY files."""

import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from partsight.errors import FormatError, format_error, require_extra
from partsight.io.files import read_bytes

if TYPE_CHECKING:
    import trimesh

_SUFFIXES = (".stl", ".obj", ".ply")
MAX_MEGABYTES, MAX_TRIANGLES = 200, 2_000_000


def is_mesh_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES and not Path(path).is_dir()


def read_mesh(path: str | os.PathLike[str]) -> trimesh.Trimesh:
    """Returns the mesh in the file's own unit. Referenced files, such as textures, are not opened."""
    path = Path(path)
    if not is_mesh_file(path):
        raise FormatError(f"{path}: is not an STL, OBJ or PLY file")
    with require_extra("mesh", "reading a mesh"):
        import trimesh
    content = io.BytesIO(read_bytes(path, max_megabytes=MAX_MEGABYTES))
    try:
        with warnings.catch_warnings(action="ignore"):
            mesh = trimesh.load_mesh(content, file_type=path.suffix[1:].lower(), skip_materials=True)
            area = mesh.area if len(mesh.faces) else 0
    except MemoryError:
        raise FormatError(f"{path}: there is not enough memory to read it; export it more coarsely") from None
    except Exception as error:  # the parsers raise many exception types for a damaged file
        raise FormatError(f"{path}: is damaged or cut short ({format_error(error)})") from error
    if not 0 < area < np.inf:
        raise FormatError(f"{path}: holds no triangles with any area; it may be cut short, or a point cloud")
    if len(mesh.faces) > MAX_TRIANGLES:
        raise FormatError(f"{path}: has more than the limit of {MAX_TRIANGLES:,} triangles; export it more coarsely")
    return mesh
