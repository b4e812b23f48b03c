# NOT RUN in Vivado. The core has no pins: its streams and its 100 MHz clock (FCLK_CLK0) stay inside the Zynq.
create_clock -name clk -period 10.000 [get_ports clk]
set_input_delay -clock clk 2.000 [get_ports {rst threshold* dark s_axis_tdata* s_axis_tuser s_axis_tvalid m_axis_tready}]
set_output_delay -clock clk 2.000 [all_outputs]
