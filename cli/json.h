// Everything that the command line prints as JSON. docs/command-line.md lists
// the keys. Each text ends with a newline.
#ifndef CLI_JSON_H_
#define CLI_JSON_H_

#include <string>

#include "absl/types/span.h"
#include "cli/load_generator.h"
#include "cli/measurement.h"
#include "engine/plan/report.h"
#include "engine/run/run_options.h"
#include "inlay/tensor.h"

namespace inlay::cli {

std::string PlanJson(const std::string& model,
                     absl::Span<const NamedTensor> inputs,
                     absl::Span<const SegmentReport> segments);

std::string MeasurementJson(const Measurement& measurement);

std::string LiveProfilesJson(absl::Span<const LiveProfile> profiles);

std::string LoadJson(const std::string& model, const LoadResult& result);

// One run of `segments`, in Chrome's trace event format.
std::string TraceJson(absl::Span<const SegmentReport> segments,
                      absl::Span<const CommandTiming> timings);

}  // namespace inlay::cli

#endif  // CLI_JSON_H_
