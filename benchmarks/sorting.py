"""Sorts 200 rendered parts with the simulated arm, and reports which bins they end up in."""

import argparse
from collections import Counter

from workspace import LEADED_DESIGNS

from partsight import Recognizer
from partsight.robot.cell import Cell
from partsight.robot.simulated import KNOWN_DESIGNS, UNKNOWN_DESIGNS, SimulatedArm
from partsight.robot.sorter import Sorter

TRAY_COUNT, PARTS_PER_TRAY = 10, 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--leads", action="store_true", help="with bent leads on three of the ten kinds")
kit = dict([*KNOWN_DESIGNS.items()][:7]) | LEADED_DESIGNS if parser.parse_args().leads else KNOWN_DESIGNS

cell = Cell(bins=dict.fromkeys(kit, (0, 0, 0)))
arm, placed_designs, remaining_parts, pick_count = SimulatedArm(cell.tool, 11, kit), [], Counter(), 0
recognizer = Recognizer(workspace=arm.workspace)
arm.teach_kit(recognizer)
for _ in range(TRAY_COUNT):
    arm.fill_tray(PARTS_PER_TRAY)
    placed_designs += [part.design for part in arm.parts]
    sorter = Sorter(cell, recognizer, arm.capture_image, frame_interval_s=0)
    pick_count += len(list(sorter.sort_parts(arm)))
    remaining_parts += sorter.remaining_parts
binned = [(name, design) for name, designs in arm.bins.items() for design in designs]
correct_count = sum(kit[name] == design for name, design in binned)
unknown_count = sum(design in UNKNOWN_DESIGNS for design in placed_designs)
known_count, wrong_count = len(placed_designs) - unknown_count, len(binned) - correct_count
unknown_pick_count = sum(design in UNKNOWN_DESIGNS for _, design in binned)
print(f"{correct_count} of {known_count} taught parts in the right bin, {wrong_count} in a wrong one")
print(f"{unknown_pick_count} of {unknown_count} untaught parts picked; {pick_count} picks")
print(f"left: {dict(remaining_parts)}")
