#include "server/kserve/infer_reply.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/kserve/infer_json.h"
#include "server/kserve/shared_tensors.h"
#include "server/net/compression.h"

namespace inlay::kserve {
namespace {

// As text they take about 200 MB.
constexpr int64_t kMaxJsonValues = 16'000'000;
// Tensors of this size, written as text or compressed, take a tenth of that.
constexpr size_t kBriefBytes = 16 << 10;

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
      if (output.parameters().contains(kRegionName)) continue;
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
      reply.SetSlices([self = std::move(self)](std::string& slice) {
        self->Next(slice);
        return self->has_more();
      });
    }
    self.reset();
    respond(std::move(reply));
  }

  // Where binary tensors follow, a header gives the JSON's length. So a long
  // one is written twice. Returns whether that is known, after one more slice.
  bool MeasureJson() {
    if (!measure_) {
      json_->Advance(text_);
      json_bytes_ = text_.size();
      if (json_->at_end() || tensors_.empty()) return true;
      measure_ = JsonCursor::For(result_);
      json_bytes_ = 0;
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
    } else if (json_->at_end()) {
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

  bool has_more() const {
    return !json_->at_end() || tensor_ < tensors_.size();
  }

  // `slice` is empty.
  void Next(std::string& slice) {
    if (!text_.empty()) slice = std::exchange(text_, {});
    json_->Advance(slice);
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
  const std::unique_ptr<JsonCursor> json_ = JsonCursor::For(result_);
  std::string text_;  // The first slice of the JSON, until it is taken.
  std::unique_ptr<JsonCursor> measure_;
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
