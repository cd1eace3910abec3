#include "server/kserve/shared_tensors.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "engine/tensor/buffer.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/kserve/codec.h"

namespace inlay::kserve {

absl::StatusOr<SharedTensors::Span> SharedTensors::SpanOf(
    const Parameters& parameters, const SharedMemory& memory) {
  Span span;
  if (parameters.empty()) return span;
  const auto name = parameters.find(kRegionName);
  const auto bytes = parameters.find(kRegionBytes);
  if (name == parameters.end() && bytes == parameters.end()) return span;
  if (name != parameters.end()) {
    INLAY_ASSIGN_OR_RETURN(span.region,
                           memory.Find(name->second.string_param()));
  }
  if (name == parameters.end() || bytes == parameters.end())
    return Invalid("expected both ", kRegionName, " and ", kRegionBytes);
  INLAY_ASSIGN_OR_RETURN(span.bytes, DecodeCount(kRegionBytes, bytes->second));
  if (const auto offset = parameters.find(kRegionOffset);
      offset != parameters.end()) {
    INLAY_ASSIGN_OR_RETURN(span.offset,
                           DecodeCount(kRegionOffset, offset->second));
  }
  INLAY_RETURN_IF_ERROR(span.region->Check(span.offset, span.bytes));
  return span;
}

absl::StatusOr<SharedTensors> SharedTensors::Find(
    const inference::ModelInferRequest& request, const SharedMemory& memory) {
  SharedTensors shared;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto& input = request.inputs(i);
    const absl::StatusOr<Span> span = SpanOf(input.parameters(), memory);
    if (!span.ok())
      return Annotate(span.status(), "input " + Quote(input.name()));
    if (!span->region) continue;
    shared.inputs_[i] = *span;
    // Past any limit on a request, yet the sum cannot overflow.
    shared.input_bytes_ += static_cast<int64_t>(
        std::min<uint64_t>(span->bytes, uint64_t{1} << 40));
  }
  for (const auto& output : request.outputs()) {
    const absl::StatusOr<Span> span = SpanOf(output.parameters(), memory);
    if (!span.ok())
      return Annotate(span.status(), "output " + Quote(output.name()));
    if (span->region) shared.outputs_[output.name()] = *span;
  }
  return shared;
}

absl::StatusOr<Tensor> SharedTensors::Read(int input, DataType type,
                                           IntSpan shape) const {
  const Span& span = inputs_.at(input);
  const auto copy = std::make_shared<Buffer>();
  INLAY_RETURN_IF_ERROR(copy->Reserve(static_cast<int64_t>(span.bytes) + 1));
  auto* bytes = reinterpret_cast<char*>(copy->data());
  INLAY_RETURN_IF_ERROR(span.region->Read(span.offset, {bytes, span.bytes}));
  return WrapRaw(type, shape, {bytes, span.bytes}, copy);
}

absl::Status SharedTensors::Write(
    inference::ModelInferResponse& response) const {
  for (int i = 0; i < response.outputs_size() && !outputs_.empty(); ++i) {
    auto& output = *response.mutable_outputs(i);
    const auto found = outputs_.find(output.name());
    if (found == outputs_.end()) continue;
    const auto& [region, offset, room] = found->second;
    const std::string bytes =
        std::exchange(*response.mutable_raw_output_contents(i), {});
    const absl::Status written =
        bytes.size() <= room
            ? region->Write(offset, bytes)
            : Invalid("it has ", bytes.size(), " bytes, but its ", kRegionBytes,
                      " is ", room);
    if (!written.ok())
      return Annotate(written, "output " + Quote(output.name()));
    Parameters& parameters = *output.mutable_parameters();
    parameters[kRegionName].set_string_param(region->place().name);
    parameters[kRegionBytes].set_int64_param(std::ssize(bytes));
    parameters[kRegionOffset].set_int64_param(static_cast<int64_t>(offset));
  }
  return absl::OkStatus();
}

}  // namespace inlay::kserve
