# NOT RUN: this script has never met Vivado or a board.
# It places and routes the core by itself for the Zybo Z7-20, and reports its size and timing:
#   vivado -mode batch -source vivado.tcl
# For a bitstream, add partsight_core to a block design, between the camera's video stream and a DMA engine.
set here [file dirname [file normalize [info script]]]
read_verilog [glob -directory $here partsight_*.v]
read_xdc -mode out_of_context [list [file join $here zybo_z7_20.xdc]]
synth_design -top partsight_core -part xc7z020clg400-1 -mode out_of_context
opt_design
place_design
route_design
report_utilization -hierarchical -file [file join $here vivado_utilisation.txt]
report_timing_summary -file [file join $here vivado_timing.txt]
write_checkpoint -force [file join $here partsight_core.dcp]
