"""Measures solids that are rendered in perspective on the marker sheet, with nothing taught and no height given."""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from partsight import Recognizer
from partsight.synthesis.perspective import PinholeCamera, PlacedSolid
from partsight.synthesis.solids import sample_solid
from partsight.workspace import Workspace, sheet
from partsight.workspace.model import Markers

CELLS_MM = [(x, y) for x in (38, 90, 142, 194) for y in (34, 80, 126)]
SOLIDS_PER_PHOTO = 10
COLORS = [(60, 60, 64), (120, 122, 128), (150, 152, 156), (160, 130, 60), (60, 90, 160)]


def generate_photos(photo_count: int, seed: int) -> Iterator[tuple[bytes, list[PlacedSolid]]]:
    """Yield photos from 200 to 500 mm away, tilted by up to 21 degrees. Every second one has no EXIF."""
    rng = np.random.default_rng(seed)
    page = (np.array(sheet.render_sheet().convert("L").reduce(3)) * 0.75 + 30).astype(np.uint8)
    for index, distance in enumerate(np.linspace(200, 500, photo_count)):
        focal_length = int(rng.uniform(max(distance / 18, 20), distance / 9.6))
        tilt = tuple(rng.uniform(-15, 15, 2) * rng.choice([0.2, 1]))
        camera = PinholeCamera((2000, 1500), focal_length, distance, tilt, rng.uniform(-6, 6))
        solids = [
            PlacedSolid(sample_solid(number, rng), x, y, rng.uniform(0, math.tau), tuple(rng.choice(COLORS)))
            for number, (x, y) in enumerate(rng.permutation(CELLS_MM)[:SOLIDS_PER_PHOTO] + rng.uniform(-2, 2, 2))
        ]
        plane_pixels = camera.render_plane(page, 20 / 3, (31.5, 19))
        yield camera.render_photo(plane_pixels, solids, rng, has_exif=index % 2 == 0), solids


def print_summary(title: str, rows: list[tuple[float, ...]]) -> None:
    errors, uncertainties, has_size, is_right, is_wrong = np.array(rows).T
    print(
        f"{title}: {np.sum(errors <= uncertainties)} of {len(rows)} within their uncertainty "
        f"(median {np.median(uncertainties):.2f} mm); error: median {np.median(errors):.2f}, "
        f"95th percentile {np.quantile(errors, 0.95, method='nearest'):.2f}; "
        f"standard size: {is_right.sum():.0f} of {has_size.sum():.0f} right, {is_wrong.sum():.0f} wrong"
    )


def score_parts(solids: list[PlacedSolid], measurements: list) -> Iterator[tuple[str, tuple[float, ...]]]:
    """The error is the larger of those of length and width. A solid that is not found has an infinite error."""
    for solid, x, y, angle, _ in solids:
        mm = min(measurements, key=lambda mm: math.dist((mm.x, mm.y), (x, y)))
        length, width = solid.measure_size(math.radians(mm.angle) - angle)
        is_found = math.dist((mm.x, mm.y), (x, y)) < 15
        error = max(abs(mm.length - length), abs(mm.width - width)) if is_found else math.inf
        is_right = bool(solid.standard_size) and mm.standard_size == solid.standard_size
        is_wrong = is_found and bool(mm.standard_size) and not is_right
        yield solid.kind, (error, mm.uncertainty, bool(solid.standard_size), is_right, is_wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="seeds below 100 were used to choose the settings")
    recognizer, rows_by_kind = Recognizer(workspace=Workspace(markers=Markers())), defaultdict(list)
    for photo, solids in generate_photos(20, parser.parse_args().seed):
        for kind, row in score_parts(solids, [part.mm for part in recognizer.find(photo).parts]):
            rows_by_kind[kind].append(row)
    for kind, rows in sorted(rows_by_kind.items()):
        print_summary(kind, rows)
    print_summary("all", [row for rows in rows_by_kind.values() for row in rows])
