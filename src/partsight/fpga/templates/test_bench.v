// Checks partsight_core against packets from the integer model, with random stalls, and prints PASS or FAIL.
// Run it in this folder, for example:  iverilog -o bench test_bench.v partsight_*.v && vvp bench
`timescale 1ns / 1ps
module test_bench;
  localparam PIXELS = @pixels, WORDS = @words, THRESHOLD = @threshold;

  reg [9:0] pixels[0:PIXELS-1];  // dark, first, grey
  reg [32:0] words[0:WORDS-1];  // last, word
  reg clk = 0, rst = 1, valid = 0, ready = 0;
  integer sent = 0, received = 0, errors = 0, clocks = 0;
  wire taking, giving, last;
  wire [31:0] word;
  wire [9:0] pixel = sent < PIXELS ? pixels[sent] : 10'd0;

  partsight_core core (
      .clk(clk), .rst(rst), .threshold(THRESHOLD[7:0]), .dark(pixel[9]),
      .s_axis_tdata(pixel[7:0]), .s_axis_tuser(pixel[8]), .s_axis_tvalid(valid && sent < PIXELS), .s_axis_tready(taking),
      .m_axis_tdata(word), .m_axis_tlast(last), .m_axis_tvalid(giving), .m_axis_tready(ready)
  );

  initial begin
    $readmemh("test_pixels.hex", pixels);
    $readmemh("test_words.hex", words);
  end

  always #5 clk = !clk;

  always @(posedge clk) begin
    clocks <= clocks + 1;
    rst <= clocks < 3;
    if (!rst) begin
      if (valid && taking && sent < PIXELS) sent <= sent + 1;
      if (!valid || taking) valid <= $random % 16 != 0;
      ready <= $random % 4 != 0;
      if (giving && ready) begin
        if ({last, word} !== words[received]) begin
          $display("word %0d is %h, not %h", received, {last, word}, words[received]);
          errors <= errors + 1;
        end
        received <= received + 1;
      end
    end
    if (received == WORDS || clocks > 2 * PIXELS + 500000) begin
      if (received == WORDS && errors == 0) $display("PASS");
      else $display("FAIL: %0d of %0d words came, and %0d were wrong", received, WORDS, errors);
      $finish;
    end
  end
endmodule
