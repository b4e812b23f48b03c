"""Picks rendered parts from a simulated belt, and reports how far each grasp is from the part's true position."""

import argparse

import numpy as np

from partsight import Recognizer
from partsight.robot.belt_sorter import BeltSorter
from partsight.robot.cell import BeltConfig, Cell
from partsight.robot.simulated import KNOWN_DESIGNS
from partsight.robot.simulated_belt import REACH, SimulatedBelt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--speed", type=float, default=100, help="in millimeters per second")
parser.add_argument("--parts", type=int, default=24)
options = parser.parse_args()

config = BeltConfig(lead_time=0.8, camera_latency=0.05)
cell = Cell(bins=dict.fromkeys(KNOWN_DESIGNS, (0, 0, 0)), reach=REACH, belt=config)
belt = SimulatedBelt(cell.tool, 5, speed=options.speed, camera_latency=config.camera_latency)
recognizer = Recognizer(workspace=belt.workspace)
belt.teach_kit(recognizer)
belt.load_belt(options.parts)
known_count = sum(part.design in KNOWN_DESIGNS.values() for part in belt.belt_parts)
sorter = BeltSorter(cell, config, recognizer, belt.generate_frames(), belt.get_time)
pick_count = len(list(sorter.sort_parts(belt)))
results = [KNOWN_DESIGNS[name] == design for name, designs in belt.bins.items() for design in designs]
print(
    f"{pick_count} picks: {sum(results)} of {known_count} taught parts in the right bin, {results.count(False)} wrong"
)
print(f"error at the grasp: median {np.median(belt.grasp_errors):.2f} mm, worst {max(belt.grasp_errors):.2f}")
print(f"left: {dict(sorter.remaining_parts)}")
