"""Generates Verilog from a trained contour network. `host` decodes the core's packets without the `fpga` extra."""
