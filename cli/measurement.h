// What `inlay bench` measures, and the statistics that it reports.
#ifndef CLI_MEASUREMENT_H_
#define CLI_MEASUREMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/plan/report.h"
#include "engine/run/profiler.h"
#include "inlay/tensor.h"

namespace inlay::cli {

// Of the measured time, spent before it: enough for threads to wake and the CPU
// to reach its speed.
inline constexpr double kWarmUpShare = 0.1;
// A measurement ends early with this many, which take 80 MB.
inline constexpr size_t kMaxSamples = 10'000'000;

struct Latencies {
  int64_t runs = 0;
  double min_ms = 0;
  double mean_ms = 0;
  double p50_ms = 0;
  double p90_ms = 0;
  double p99_ms = 0;
  double max_ms = 0;
};

// Percentiles are by nearest rank, so each is a time that was measured.
// `samples_ms` is not empty.
Latencies SummarizeLatencies(std::vector<double> samples_ms);

// "p50 1.2 ms, p90 1.4, ...".
std::string FormatLatencies(const Latencies& times);

// What one command, or a group of them, costs in the mean run.
struct Cost {
  double ms = 0;
  double share = 0;  // Of the time in all commands, from 0 to 1.
  double flops = 0;

  double gflop_per_second() const { return ms > 0 ? flops / ms / 1e6 : 0; }
};

struct CommandCost {
  int segment = 0;
  int index = 0;
  CommandReport command;
  Cost cost;
};

struct KindCost {
  std::string kind;
  int commands = 0;
  Cost cost;
};

struct Profile {
  std::vector<CommandCost> commands;  // In the plan's order.
  std::vector<KindCost> kinds;        // Slowest first.
  Cost copies;                        // The commands that only move data.
};

// Of the mean run.
Profile SummarizeProfile(const ProfileTotals& totals);

// As tables, by command and by kind.
std::string FormatProfile(const Profile& profile);

// Of a model in a server.
struct LiveProfile {
  std::string model;
  std::string version;
  int64_t runs = 0;
  Profile profile;
};

struct Measurement {
  std::string model;
  std::vector<NamedTensor> inputs;
  std::string cpu;
  std::string instruction_set;
  int threads = 0;
  double load_ms = 0;
  double first_run_ms = 0;  // Includes planning, and packing the weights.
  Latencies latencies;
  std::optional<Profile> profile;
};

}  // namespace inlay::cli

#endif  // CLI_MEASUREMENT_H_
