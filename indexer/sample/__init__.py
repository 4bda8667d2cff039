"""Overhead scenes drawn by a program, with true captions and boxes, for the demo, tests and training."""

from indexer.sample.canvas import DrawnObject
from indexer.sample.files import write_mosaic, write_sample
from indexer.sample.scene import KINDS, Scene, draw_scene

__all__ = ["KINDS", "DrawnObject", "Scene", "draw_scene", "write_mosaic", "write_sample"]
