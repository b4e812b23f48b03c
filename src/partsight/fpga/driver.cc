// Feeds a stream to the simulated Verilog, with random stalls on both sides, and prints each output word.
//
// Usage: driver BEATS, a file of 32-bit records. A line of output is: the word, whether it is a packet's last, and
// the cycles since the latest beat marked FIRST. A timeout or a handshake violation ends the run early.
#include <cstdint>
#include <cstdio>
#include <random>

#include "design.h"

enum : uint32_t { FIRST = 1 << 16, RESET = 1 << 17, SETTINGS = 1 << 18, AWAIT = 1 << 19, STALLS = 1 << 20 };
constexpr uint64_t TIMEOUT_CYCLES = 1000000;

int main(int, char **arguments) {
  static cxxrtl_design::TOP top;
  FILE *beats = fopen(arguments[1], "rb");
  std::mt19937 random(1);
  uint64_t clock = 0, started = 0, active = 0;
  uint32_t packets = 0, stall_percent = 0, offered = 0;
  bool is_offering = false;

  // Returns whether the core accepted a beat.
  auto tick = [&](bool valid, bool reset) {
    bool ready = !reset && random() % 100 >= stall_percent;
    top.p_rst.set<bool>(reset);
    top.p_s__axis__tvalid.set<bool>(valid);
    top.p_m__axis__tready.set<bool>(ready);
    // Outputs depend only on registers, so they are stable since the last clock edge.
    bool taken = valid && top.p_s__axis__tready.get<bool>(), has_word = top.p_m__axis__tvalid.get<bool>();
    uint32_t word = top.p_m__axis__tdata.get<uint32_t>();
    if ((is_offering && (!has_word || word != offered)) || clock - active > TIMEOUT_CYCLES) exit(0);
    is_offering = has_word && !ready && !reset, offered = word;
    if (has_word && ready) {
      bool last = top.p_m__axis__tlast.get<bool>();
      printf("%u %d %llu\n", word, last, (unsigned long long)(clock - started));
      packets += last;
    }
    if (taken || reset) active = clock;
    top.p_clk.set<bool>(false);
    top.commit();
    top.p_clk.set<bool>(true);
    top.step();
    top.eval();
    clock++;
    return taken;
  };

  tick(false, true);
  for (uint32_t record; fread(&record, sizeof record, 1, beats) == 1;) {
    uint32_t data = record & 0xffff;
    if (record & RESET) {
      tick(false, true);
    } else if (record & STALLS) {
      stall_percent = data;
    } else if (record & AWAIT) {
      while ((packets & 0xffff) != data) tick(false, false);
    } else if (record & SETTINGS) {
#ifdef TAKES_FRAMES
      top.p_threshold.set<uint32_t>(data & 0xff);
      top.p_dark.set<bool>(data >> 8);
#endif
    } else {
      while (random() % 100 < stall_percent) tick(false, false);
      top.p_s__axis__tdata.set<uint32_t>(data);
#ifdef TAKES_FRAMES
      top.p_s__axis__tuser.set<bool>(record & FIRST);
#endif
      while (!tick(true, false)) continue;
      if (record & FIRST) started = clock - 1;
    }
  }
}
