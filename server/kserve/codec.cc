#include "server/kserve/codec.h"

#include <algorithm>
#include <new>
#include <type_traits>
#include <utility>

#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/base/names.h"

namespace inlay::kserve {
namespace {

using Contents = inference::InferTensorContents;
using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters =
    google::protobuf::Map<std::string, inference::InferParameter>;

// Far more than a UUID, a URL or a name.
constexpr size_t kMaxIdBytes = 1024;

ParameterValue ValueOf(const inference::InferParameter& value) {
  if (value.has_bool_param()) return value.bool_param();
  if (value.has_int64_param()) return value.int64_param();
  if (value.has_uint64_param())
    return static_cast<int64_t>(
        std::min<uint64_t>(value.uint64_param(), INT64_MAX));
  if (value.has_double_param()) return value.double_param();
  if (value.has_string_param() && value.string_param().size() <= kMaxIdBytes)
    return value.string_param();
  return {};
}

absl::Status Decode(const std::string& name,
                    const inference::InferParameter& value,
                    RequestParameters& parameters) {
  constexpr std::chrono::microseconds kForever = std::chrono::years(1);
  SequenceFlags& flags = parameters.sequence;
  if (name == "priority") {
    INLAY_ASSIGN_OR_RETURN(parameters.priority, DecodeCount(name, value));
  } else if (name == "timeout") {
    INLAY_ASSIGN_OR_RETURN(const uint64_t count, DecodeCount(name, value));
    parameters.timeout =
        std::chrono::microseconds(std::min<uint64_t>(count, kForever.count()));
  } else if (name == "sequence_id" && value.has_string_param()) {
    if (value.string_param().size() > kMaxIdBytes)
      return Invalid("the sequence_id is over the limit of ", kMaxIdBytes,
                     " bytes");
    flags.id = value.string_param();
  } else if (name == "sequence_id") {
    INLAY_ASSIGN_OR_RETURN(flags.id, DecodeCount(name, value));
  } else if (name == "sequence_start" || name == "sequence_end") {
    if (!value.has_bool_param())
      return Invalid("expected the parameter ", Quote(name),
                     " to be a boolean");
    bool& flag = name == "sequence_start" ? flags.start : flags.end;
    flag = value.bool_param();
  } else if (name.starts_with("triton_") &&
             name != "triton_enable_empty_final_response") {
    return Invalid("the parameter ", Quote(name), " is reserved");
  } else if (name.size() <= kMaxIdBytes) {
    parameters.others.emplace_back(name, ValueOf(value));
  }
  return absl::OkStatus();
}

int64_t CountValues(const Contents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

// The input's shape, if the `count` values of `field` fill it, and it has no
// others.
absl::StatusOr<Shape> ShapeOfField(const Input& input, DataType type,
                                   const char* field, int count) {
  INLAY_RETURN_IF_ERROR(CheckedByteSize(type, input.shape()).status());
  Shape shape(input.shape().begin(), input.shape().end());
  if (const int64_t stray = CountValues(input.contents()) - count) {
    return Invalid("expected ", WireName(type), " values in ", field, ", got ",
                   stray, " in other fields");
  }
  if (count != ElementCount(shape)) {
    return Invalid("expected ", ElementCount(shape), " values in ", field,
                   " for shape ", ShapeString(shape), ", got ", count);
  }
  return shape;
}

absl::StatusOr<Tensor> FromBytesContents(const Input& input) {
  const auto& values = input.contents().bytes_contents();
  INLAY_ASSIGN_OR_RETURN(
      Shape shape,
      ShapeOfField(input, DataType::kString, "bytes_contents", values.size()));
  return Tensor::OfStrings(std::move(shape), std::vector<absl::string_view>(
                                                 values.begin(), values.end()));
}

// A tensor of T from `values`, the field of `input` that is called `field`.
template <typename T, typename Wire>
absl::StatusOr<Tensor> FromField(
    const Input& input, const char* field,
    const google::protobuf::RepeatedField<Wire>& values) {
  constexpr DataType kType = TypeOf<T>();
  INLAY_ASSIGN_OR_RETURN(Shape shape,
                         ShapeOfField(input, kType, field, values.size()));
  if constexpr (std::is_same_v<T, Wire>) {
    if (values.empty()) return Tensor::Allocate(kType, std::move(shape));
    return Tensor::Wrap(kType, std::move(shape), values.data(),
                        values.size() * sizeof(T));
  } else {
    INLAY_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::Allocate(kType, std::move(shape)));
    for (int i = 0; i < values.size(); ++i) {
      if (!std::in_range<T>(values[i])) {
        return Invalid("expected a value in the range of ", WireName(kType),
                       " at index ", i, ", got ", values[i]);
      }
      tensor.mutable_data<T>()[i] = static_cast<T>(values[i]);
    }
    return tensor;
  }
}

absl::StatusOr<Tensor> FromContents(const Input& input, DataType type) {
  if (type == DataType::kString) return FromBytesContents(input);
  const Contents& from = input.contents();
  return VisitType(type, [&]<typename T>(T) -> absl::StatusOr<Tensor> {
    if constexpr (std::is_same_v<T, bool>) {
      return FromField<T>(input, "bool_contents", from.bool_contents());
    } else if constexpr (std::is_same_v<T, float>) {
      return FromField<T>(input, "fp32_contents", from.fp32_contents());
    } else if constexpr (std::is_same_v<T, double>) {
      return FromField<T>(input, "fp64_contents", from.fp64_contents());
    } else if constexpr (std::is_same_v<T, int64_t>) {
      return FromField<T>(input, "int64_contents", from.int64_contents());
    } else if constexpr (std::is_same_v<T, uint64_t>) {
      return FromField<T>(input, "uint64_contents", from.uint64_contents());
    } else if constexpr (std::is_signed_v<T>) {
      return FromField<T>(input, "int_contents", from.int_contents());
    } else if constexpr (std::is_unsigned_v<T>) {
      return FromField<T>(input, "uint_contents", from.uint_contents());
    } else {
      return Invalid(WireName(type), " must be sent in raw_input_contents");
    }
  });
}

// `raw` is null unless the input has an entry in raw_input_contents.
absl::StatusOr<Tensor> DecodeInput(const Input& input, int index, DataType type,
                                   const std::string* raw,
                                   const SharedTensors& shared) {
  if (input.datatype() != WireName(type)) {
    return Invalid("expected datatype ", WireName(type), ", got ",
                   Quote(input.datatype()));
  }
  if (shared.HasInput(index)) {
    if (CountValues(input.contents()) != 0)
      return Invalid("it has both contents and shared memory");
    return shared.Read(index, type, input.shape());
  }
  if (raw == nullptr) return FromContents(input, type);
  if (CountValues(input.contents()) != 0) {
    return Invalid("has contents, but the request uses raw_input_contents; ",
                   "send all inputs one way");
  }
  return WrapRaw(type, input.shape(), *raw);
}

}  // namespace

absl::StatusOr<uint64_t> DecodeCount(const std::string& name,
                                     const inference::InferParameter& value) {
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0)
    return value.int64_param();
  return Invalid("expected the parameter ", Quote(name),
                 " to be a whole number, and not negative");
}

absl::StatusOr<std::vector<NamedTensor>> DecodeInputTensors(
    const inference::ModelInferRequest& request, const SharedTensors& shared,
    absl::Span<const TensorSpec> specs) {
  const auto& raw = request.raw_input_contents();
  const int in_message = request.inputs_size() - shared.inputs();
  if (!raw.empty() && raw.size() != in_message) {
    return Invalid("expected one entry in raw_input_contents for each of the ",
                   in_message, " inputs",
                   shared.inputs() > 0 ? " that are not in shared memory" : "",
                   ", got ", raw.size());
  }
  auto next_raw = raw.begin();
  std::vector<NamedTensor> tensors;
  tensors.reserve(specs.size());
  // One input too many is enough for the engine to name the repeated one.
  for (int i = 0; i < request.inputs_size() && tensors.size() <= specs.size();
       ++i) {
    const Input& input = request.inputs(i);
    INLAY_ASSIGN_OR_RETURN(const size_t index,
                           FindTensor(specs, input.name(), "input"));
    absl::StatusOr<Tensor> tensor = DecodeInput(
        input, i, specs[index].type,
        raw.empty() || shared.HasInput(i) ? nullptr : &*next_raw++, shared);
    if (!tensor.ok())
      return Annotate(tensor.status(), "input " + Quote(input.name()));
    tensors.push_back({input.name(), *std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<std::vector<RequestedOutput>> DecodeRequestedOutputs(
    const inference::ModelInferRequest& request) {
  std::vector<RequestedOutput> outputs;
  for (const auto& output : request.outputs()) {
    const Parameters& parameters = output.parameters();
    const auto found = parameters.find("classification");
    const absl::StatusOr<uint64_t> top_k =
        found != parameters.end() ? DecodeCount(found->first, found->second)
                                  : uint64_t{0};
    if (!top_k.ok())
      return Annotate(top_k.status(),
                      absl::StrCat("output ", Quote(output.name())));
    outputs.push_back({output.name(), static_cast<int64_t>(std::min<uint64_t>(
                                          *top_k, INT64_MAX))});
  }
  return outputs;
}

absl::StatusOr<RequestParameters> DecodeParameters(
    const inference::ModelInferRequest& request) {
  RequestParameters parameters;
  for (const auto& [name, value] : request.parameters())
    INLAY_RETURN_IF_ERROR(Decode(name, value, parameters));
  return parameters;
}

SequenceId DecodeSequenceId(const inference::ModelInferRequest& request) {
  RequestParameters parameters;
  const auto found = request.parameters().find("sequence_id");
  if (found != request.parameters().end())
    Decode(found->first, found->second, parameters).IgnoreError();
  return parameters.sequence.id;
}

absl::StatusOr<void*> ResponseWriter::AllocateOutput(size_t position,
                                                     size_t bytes) {
  output_bytes_ += bytes;
  INLAY_RETURN_IF_ERROR(CheckMessageSize("reply", output_bytes_));
  // Growing the list moves only pointers, so earlier outputs stay in place.
  auto& contents = *response_.mutable_raw_output_contents();
  while (std::cmp_less_equal(contents.size(), position)) contents.Add();
  std::string& raw = contents[static_cast<int>(position)];
  try {
    raw.resize(bytes);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", bytes, " bytes for an output"));
  }
  return raw.data();
}

void ResponseWriter::FreeOutputs() {
  inference::ModelInferResponse().Swap(&response_);
  output_bytes_ = 0;
}

absl::StatusOr<inference::ModelInferResponse> ResponseWriter::Complete(
    const Model& model, const std::string& id,
    absl::Span<const ReplyOutput> outputs) {
  inference::ModelInferResponse response;
  response.Swap(&response_);
  output_bytes_ = 0;
  response.set_model_name(model.name);
  response.set_model_version(model.version);
  response.set_id(id);
  for (const auto& [name, type, shape] : outputs) {
    auto& output = *response.add_outputs();
    output.set_name(std::string(name));
    output.set_datatype(WireName(type));
    output.mutable_shape()->Add(shape.begin(), shape.end());
  }
  INLAY_RETURN_IF_ERROR(CheckMessageSize("reply", response.ByteSizeLong()));
  return response;
}

}  // namespace inlay::kserve
