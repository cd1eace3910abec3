// What a lower precision costs and gains, on the user's own inputs.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/convert.h"
#include "cli/inputs.h"
#include "cli/measurement.h"
#include "cli/text.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay::cli {
namespace {

// Rows lie along the last axis.
struct Difference {
  Difference(const Tensor& exact, const Tensor& rounded) {
    const int64_t length = exact.shape().empty() ? 1 : exact.shape().back();
    for (int64_t start = 0; start < exact.size(); start += length, ++rows) {
      Number product = 0;
      Number squares[2] = {};
      int64_t tops[2] = {start, start};
      for (int64_t i = start; i < start + length; ++i) {
        const Number a = ElementAt(exact, i);
        const Number b = ElementAt(rounded, i);
        if (a > ElementAt(exact, tops[0])) tops[0] = i;
        if (b > ElementAt(rounded, tops[1])) tops[1] = i;
        if (!std::isfinite(a) && (a == b || (std::isnan(a) && std::isnan(b))))
          continue;
        error = std::max(error, std::isnan(a - b) ? INFINITY : std::abs(a - b));
        largest = std::max(largest, std::abs(a));
        product += a * b;
        squares[0] += a * a;
        squares[1] += b * b;
      }
      const Number norms = std::sqrt(squares[0] * squares[1]);
      least_cosine =
          std::min(least_cosine, norms > 0 ? product / norms
                                           : Number(squares[0] == squares[1]));
      same_tops += tops[0] == tops[1] ? 1 : 0;
    }
  }

  Number error = 0;
  Number largest = 0;
  Number least_cosine = 1;
  int64_t rows = 0;
  int64_t same_tops = 0;
};

std::vector<std::string> Compare(const std::string& name, const Tensor& exact,
                                 const Tensor& rounded) {
  if (exact.shape() != rounded.shape()) {
    return {name, "shape", ShapeString(rounded.shape()), "in place of",
            ShapeString(exact.shape())};
  }
  const Difference found(exact, rounded);
  return {name, absl::StrFormat("%.3g", found.error),
          absl::StrFormat("%.3g",
                          found.error > 0 ? found.error / found.largest : 0),
          absl::StrFormat("%.6f", found.least_cosine),
          absl::StrCat(found.same_tops, " of ", found.rows)};
}

// The median milliseconds of each. They take turns, so that both meet the same
// noise, and run twice in each, so that both find their weights as a server
// would.
absl::StatusOr<std::array<double, 2>> TimeInTurns(
    const std::array<const Session*, 2>& sessions, const Inputs& inputs,
    double seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kLeastTurns = 3;
  std::array<std::vector<double>, 2> samples;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  while (samples[0].size() < kLeastTurns ||
         (Clock::now() < end && samples[0].size() < kMaxSamples)) {
    for (size_t i = 0; i < sessions.size(); ++i) {
      INLAY_RETURN_IF_ERROR(sessions[i]->Run(inputs).status());
      const Clock::time_point start = Clock::now();
      INLAY_RETURN_IF_ERROR(sessions[i]->Run(inputs).status());
      samples[i].push_back(
          std::chrono::duration<double, std::milli>(Clock::now() - start)
              .count());
    }
  }
  return std::array{SummarizeLatencies(samples[0]).p50_ms,
                    SummarizeLatencies(samples[1]).p50_ms};
}

}  // namespace

absl::Status Check(const CheckFlags& flags) {
  const Precision precision = flags.local.precision;
  if (precision == Precision::kFloat32)
    return Invalid("expected --precision bf16 or int8, to compare with f32");
  if (Runtime::PrecisionFor(precision) != precision)
    return Unsupported("bf16 needs AVX512-BF16, so here it would run in f32");
  Runtime runtime({.threads = flags.local.threads});
  LocalFlags in_float32 = flags.local;
  in_float32.precision = Precision::kFloat32;
  INLAY_ASSIGN_OR_RETURN(const auto exact, LoadLocal(in_float32, runtime));
  INLAY_ASSIGN_OR_RETURN(const auto rounded, LoadLocal(flags.local, runtime));
  INLAY_ASSIGN_OR_RETURN(
      const Inputs inputs,
      MakeInputs(exact->inputs(), flags.local.inputs, flags.shapes));
  for (const NamedTensor& input : inputs) {
    const auto gives = [&](const std::string& flag) {
      return flag.starts_with(input.name + "=");
    };
    if (flags.local.inputs.size() < inputs.size() &&
        std::ranges::none_of(flags.local.inputs, gives))
      PrintNote(absl::StrCat("the error on generated inputs says little; give ",
                             Quote(input.name), " with --input"));
  }
  INLAY_ASSIGN_OR_RETURN(const std::vector<Tensor> expected,
                         exact->Run(inputs));
  INLAY_ASSIGN_OR_RETURN(const std::vector<Tensor> actual,
                         rounded->Run(inputs));
  Table table("lrrrr");
  table.Add({"output", "largest error", "of largest value", "least cosine",
             "same top"});
  for (size_t i = 0; i < expected.size(); ++i)
    table.Add(Compare(exact->outputs()[i].name, expected[i], actual[i]));
  INLAY_ASSIGN_OR_RETURN(
      const auto ms,
      TimeInTurns({exact.get(), rounded.get()}, inputs, flags.seconds));
  std::cout
      << flags.local.file << '\n'
      << DescribeTensors(inputs) << '\n'
      << table.ToString()
      << absl::StrFormat(
             "\nf32 takes %.3g ms and %s %.3g ms: %.2f times the speed.\n",
             ms[0], PrecisionName(precision), ms[1], ms[0] / ms[1]);
  return absl::OkStatus();
}

}  // namespace inlay::cli
