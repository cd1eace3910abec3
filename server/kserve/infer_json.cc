#include "server/kserve/infer_json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/base/text.h"
#include "server/kserve/shared_tensors.h"

namespace inlay::kserve {
namespace {

// A float has the fewest digits that give it back. As from Triton and Python,
// the three that JSON lacks are bare words.
template <typename T>
void AppendValue(T value, std::string& text) {
  if constexpr (std::is_class_v<T>) {
    AppendValue(static_cast<float>(value), text);
  } else if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    char digits[32];
    char* end = std::to_chars(digits, std::end(digits), value).ptr;
    text.append(digits, end - digits);
    if (std::is_floating_point_v<T> &&
        std::none_of(digits, end, [](char c) { return c == '.' || c == 'e'; }))
      text += ".0";
  }
}

// Gives `use` a function that moves one value from `raw` to `text`. A JSON tree
// could not hold NaN.
template <typename Use>
void WithValueWriter(const std::string& datatype, absl::string_view& raw,
                     std::string& text, const Use& use) {
  const DataType type = TypeFromWireName(datatype).value_or(DataType::kString);
  if (type == DataType::kString)
    return use([&] { text += JsonString(TakeString(raw).value_or("")); });
  VisitType(type, [&]<typename T>(T value) {
    use([&] {
      std::memcpy(&value, raw.data(), sizeof(T));
      raw.remove_prefix(sizeof(T));
      AppendValue(value, text);
    });
  });
}

// Of protocol v2.
class OutputsCursor final : public JsonCursor {
 public:
  explicit OutputsCursor(const InferResult& result) : result_(result) {}

  bool at_end() const override {
    return output_ > result_.response.outputs_size();
  }

  void Advance(std::string& text) override {
    const inference::ModelInferResponse& response = result_.response;
    while (!at_end() && text.size() < kSliceBytes) {
      if (output_ < 0) {
        absl::StrAppend(
            &text, R"({"model_name":)", JsonString(response.model_name()),
            R"(,"model_version":)", JsonString(response.model_version()));
        if (!response.id().empty())
          absl::StrAppend(&text, R"(,"id":)", JsonString(response.id()));
        text += R"(,"outputs":[)";
      } else if (output_ == response.outputs_size()) {
        text += "]}";
      } else if (!AppendOutput(text)) {
        return;
      }
      ++output_;
    }
  }

 private:
  // Returns whether all of it is written.
  bool AppendOutput(std::string& text) {
    const auto& output = result_.response.outputs(output_);
    if (values_.empty()) {
      const std::string& raw = result_.response.raw_output_contents(output_);
      absl::StrAppend(&text, output_ > 0 ? "," : "", R"({"name":)",
                      JsonString(output.name()), R"(,"datatype":")",
                      output.datatype(), R"(","shape":[)",
                      absl::StrJoin(output.shape(), ","));
      if (const auto& place = output.parameters();
          place.contains(kRegionName)) {
        absl::StrAppend(&text, R"(],"parameters":{")", kRegionName, "\":",
                        JsonString(place.at(kRegionName).string_param()));
        for (const char* key : {kRegionBytes, kRegionOffset})
          absl::StrAppend(&text, ",\"", key,
                          "\":", place.at(key).int64_param());
        text += "}}";
        return true;
      }
      if (result_.binary.Has(output.name())) {
        absl::StrAppend(&text, R"(],"parameters":{"binary_data_size":)",
                        raw.size(), "}}");
        return true;
      }
      text += R"(],"data":[)";
      values_ = raw;
    }
    WithValueWriter(output.datatype(), values_, text, [&](const auto& append) {
      while (!values_.empty() && text.size() < kSliceBytes) {
        append();
        if (!values_.empty()) text += ',';
      }
    });
    if (values_.empty()) text += "]}";
    return values_.empty();
  }

  const InferResult& result_;
  int output_ = -1;           // The one that is next, or is half written.
  absl::string_view values_;  // The other half.
};

// Of protocol v1: a prediction for each instance, which is its part of the one
// output, or an object with its part of each. If the outputs have no axis for
// the instances, there is one prediction.
class PredictionsCursor final : public JsonCursor {
 public:
  explicit PredictionsCursor(const InferResult& result)
      : outputs_(result.response.outputs()),
        values_(result.response.raw_output_contents().begin(),
                result.response.raw_output_contents().end()),
        by_instance_(std::ranges::all_of(outputs_,
                                         [&](const auto& output) {
                                           return output.shape_size() > 0 &&
                                                  output.shape(0) ==
                                                      result.instances;
                                         })),
        parts_((by_instance_ ? result.instances : 1) * outputs_.size()) {}

  bool at_end() const override { return part_ > parts_; }

  void Advance(std::string& text) override {
    while (!at_end() && text.size() < kSliceBytes) {
      if (part_ < 0) {
        text += R"({"predictions":[)";
      } else if (part_ == parts_) {
        text += "]}";
      } else if (!AppendPart(text)) {
        return;
      }
      ++part_;
    }
  }

 private:
  // Returns whether all of it is written.
  bool AppendPart(std::string& text) {
    const int index = static_cast<int>(part_ % outputs_.size());
    const auto& output = outputs_[index];
    const bool is_named = outputs_.size() > 1;
    const IntSpan shape = IntSpan(output.shape()).subspan(by_instance_ ? 1 : 0);
    const int64_t count = ElementCount(shape);
    if (element_ == 0) {
      if (part_ > 0) text += ',';
      if (is_named)
        absl::StrAppend(&text, index == 0 ? "{" : "", JsonString(output.name()),
                        ":");
      text.append(count > 0 ? shape.size() : 1, '[');
    }
    WithValueWriter(output.datatype(), values_[index], text,
                    [&](const auto& append) {
                      for (bool more = count > 0; more;) {
                        append();
                        const size_t ended = ListsEndedBy(++element_, shape);
                        text.append(ended, ']');
                        if (element_ < count)
                          text.append(1, ',').append(ended, '[');
                        more = element_ < count && text.size() < kSliceBytes;
                      }
                    });
    if (element_ < count) return false;
    element_ = 0;
    if (count == 0) text += ']';
    if (is_named && index == outputs_.size() - 1) text += '}';
    return true;
  }

  static size_t ListsEndedBy(int64_t elements, IntSpan shape) {
    size_t ended = 0;
    for (; !shape.empty() && elements % shape.back() == 0; ++ended) {
      elements /= shape.back();
      shape.remove_suffix(1);
    }
    return ended;
  }

  const google::protobuf::RepeatedPtrField<
      inference::ModelInferResponse::InferOutputTensor>& outputs_;
  std::vector<absl::string_view> values_;  // What is left of each output.
  const bool by_instance_;
  const int64_t parts_;  // Each is one output's share of one prediction.
  int64_t part_ = -1;
  int64_t element_ = 0;  // Within that.
};

}  // namespace

std::unique_ptr<JsonCursor> JsonCursor::For(const InferResult& result) {
  if (result.instances > 0) return std::make_unique<PredictionsCursor>(result);
  return std::make_unique<OutputsCursor>(result);
}

}  // namespace inlay::kserve
