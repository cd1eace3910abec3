#include "server/kserve/infer_reply.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/base/text.h"
#include "server/net/compression.h"

namespace inlay::kserve {
namespace {

// As text they take about 200 MB.
constexpr int64_t kMaxJsonValues = 16'000'000;
// It takes a millisecond or two to write, and a few to compress.
constexpr size_t kSliceBytes = 256 << 10;
// Tensors of this size, written as text or compressed, take a tenth of that.
constexpr size_t kBriefBytes = 16 << 10;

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

// Appends values, with commas between them, and takes them from `raw` until
// `text` has `most` bytes. A JSON tree could not hold NaN.
void AppendValues(const std::string& datatype, absl::string_view& raw,
                  size_t most, std::string& text) {
  const auto each = [&](const auto& append) {
    while (!raw.empty() && text.size() < most) {
      append();
      if (!raw.empty()) text += ',';
    }
  };
  const DataType type = TypeFromWireName(datatype).value_or(DataType::kString);
  if (type == DataType::kString)
    return each([&] { text += JsonString(TakeString(raw).value_or("")); });
  VisitType(type, [&]<typename T>(T value) {
    each([&] {
      std::memcpy(&value, raw.data(), sizeof(T));
      raw.remove_prefix(sizeof(T));
      AppendValue(value, text);
    });
  });
}

// A place in a reply's JSON.
class JsonCursor {
 public:
  explicit JsonCursor(const InferResult& result) : result_(result) {}

  bool at_end() const { return output_ > result_.response.outputs_size(); }

  // Appends until `text` has a slice, or the JSON ends.
  void Advance(std::string& text) {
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
      if (result_.binary.Has(output.name())) {
        absl::StrAppend(&text, R"(],"parameters":{"binary_data_size":)",
                        raw.size(), "}}");
        return true;
      }
      text += R"(],"data":[)";
      values_ = raw;
    }
    AppendValues(output.datatype(), values_, kSliceBytes, text);
    if (values_.empty()) text += "]}";
    return values_.empty();
  }

  const InferResult& result_;
  int output_ = -1;           // The one that is next, or is half written.
  absl::string_view values_;  // The other half.
};

// Makes the reply, and then the later slices of its body.
class Writer {
 public:
  Writer(InferResult result, BackgroundPool& background, Respond respond)
      : result_(std::move(result)),
        background_(background),
        respond_(std::move(respond)) {}

  static void Start(std::unique_ptr<Writer> self) {
    const absl::StatusOr<size_t> work = self->Survey();
    if (!work.ok()) {
      self->result_.hold.lease = {};
      return self->respond_(work.status());
    }
    if (*work <= kBriefBytes) return Proceed(std::move(self));
    Post(std::move(self));
  }

 private:
  // Libraries list several codings by default, and compressing a tensor can
  // take longer than computing it. A client that names just one means it.
  bool compresses() const {
    return result_.coding == "gzip" || result_.coding == "deflate";
  }

  // Finds the binary tensors. Returns how many bytes need more than sending.
  absl::StatusOr<size_t> Survey() {
    inference::ModelInferResponse& response = result_.response;
    size_t work = response.id().size();
    int64_t values = 0;
    for (int i = 0; i < response.outputs_size(); ++i) {
      const auto& output = response.outputs(i);
      std::string* raw = response.mutable_raw_output_contents(i);
      const bool binary = result_.binary.Has(output.name());
      if (!binary || compresses()) work += raw->size();
      if (binary) {
        tensors_.push_back(raw);
      } else if ((values += ElementCount(output.shape())) > kMaxJsonValues) {
        return Invalid("with output ", Quote(output.name()),
                       " the reply is over the limit of ", kMaxJsonValues,
                       " values in JSON; ask for binary_data");
      }
    }
    return work;
  }

  static void Post(std::unique_ptr<Writer> self) {
    BackgroundPool& background = self->background_;
    background.Post(
        [self = std::move(self)]() mutable { Proceed(std::move(self)); });
  }

  static void Proceed(std::unique_ptr<Writer> self) {
    if (!self->MeasureJson()) return Post(std::move(self));
    HttpReply reply = self->Begin();
    const Respond respond = std::move(self->respond_);
    if (self->has_more()) {
      reply.more = [self = std::move(self)](std::string& slice) {
        self->Next(slice);
        return self->has_more();
      };
    }
    self.reset();
    respond(std::move(reply));
  }

  // Where binary tensors follow, a header gives the JSON's length. So a long
  // one is written twice. Returns whether that is known, after one more slice.
  bool MeasureJson() {
    if (!measure_) {
      json_.Advance(text_);
      json_bytes_ = text_.size();
      if (json_.at_end() || tensors_.empty()) return true;
      measure_.emplace(json_);
      return false;
    }
    std::string slice;
    measure_->Advance(slice);
    json_bytes_ += slice.size();
    return measure_->at_end();
  }

  HttpReply Begin() {
    HttpReply reply{.hold = std::move(result_.hold)};
    if (!tensors_.empty()) {
      reply.content_type = "application/octet-stream";
      reply.headers.emplace_back(kJsonLengthHeader, absl::StrCat(json_bytes_));
    }
    if (compresses()) {
      reply.headers.emplace_back("Content-Encoding", result_.coding);
      deflater_.emplace(result_.coding == "gzip");
    } else if (json_.at_end()) {
      for (std::string* raw : std::exchange(tensors_, {}))
        reply.attachments.push_back(std::move(*raw));
    }
    Next(reply.body);
    TransferBudget::Lease& lease = reply.hold.lease;
    int64_t besides = std::ssize(reply.body);
    if (has_more())
      besides += kSliceBytes + (deflater_ ? Deflater::kMemoryBytes : 0);
    lease.Resize(lease.bytes() + besides);
    return reply;
  }

  bool has_more() const { return !json_.at_end() || tensor_ < tensors_.size(); }

  // `slice` is empty.
  void Next(std::string& slice) {
    if (!text_.empty()) slice = std::exchange(text_, {});
    json_.Advance(slice);
    while (slice.size() < kSliceBytes && tensor_ < tensors_.size()) {
      const std::string& raw = *tensors_[tensor_];
      const size_t count =
          std::min(raw.size() - offset_, kSliceBytes - slice.size());
      slice.append(raw, offset_, count);
      if ((offset_ += count) < raw.size()) break;
      ++tensor_;
      offset_ = 0;
    }
    if (deflater_) deflater_->Add(std::exchange(slice, {}), !has_more(), slice);
  }

  InferResult result_;
  BackgroundPool& background_;
  Respond respond_;
  JsonCursor json_{result_};
  std::string text_;  // The first slice of the JSON, until it is taken.
  std::optional<JsonCursor> measure_;
  size_t json_bytes_ = 0;
  std::vector<std::string*> tensors_;  // The binary ones.
  size_t tensor_ = 0;                  // The place in those.
  size_t offset_ = 0;
  std::optional<Deflater> deflater_;
};

}  // namespace

void WriteInferReply(InferResult result, BackgroundPool& background,
                     Respond respond) {
  Writer::Start(std::make_unique<Writer>(std::move(result), background,
                                         std::move(respond)));
}

}  // namespace inlay::kserve
