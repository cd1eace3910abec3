// The readers of a config's longer sections, and what they share. `folder` is
// the model's, and `as_triton` is Policies::tritons_configs.
#ifndef SERVER_CONFIG_SECTIONS_H_
#define SERVER_CONFIG_SECTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "proto/model_config.pb.h"
#include "server/model/declaration.h"
#include "server/model/model.h"

namespace inlay {

Declaration DeclarationOf(const inference::ModelConfig& config);

// `file` is the model's.
void AddTritonsDefaults(const std::string& file,
                        inference::ModelConfig& config);

// Leaves out what the sequence rules supply, and completes `config` to match.
absl::StatusOr<ClientSignature> BindSignature(
    inference::ModelConfig& config, const std::string& folder,
    const Signature& own, const std::optional<SequenceRules>& rules,
    bool as_triton);

absl::StatusOr<SequenceRules> ReadSequenceRules(
    const inference::ModelConfig& config, const Signature& own,
    const std::string& folder, bool as_triton);

// Adds the servable's own state to the model's sequence rules, making some if
// it has none. An ensemble's are as strict as any of its members'. Call it
// last: neither the signature nor the warm-up deal with that state.
void KeepOwnState(Model& model);

absl::Status WarmUp(const inference::ModelWarmup& sample,
                    const std::string& folder, const Model& model);

inference::DataType ConfigType(DataType type);

// Fails unless `declared` is the type of `spec`, or was left out.
absl::Status CheckType(inference::DataType declared, const TensorSpec& spec);
// Fails unless the model's tensor can have that shape.
absl::Status CheckShape(IntSpan declared, const TensorSpec& spec);

// `dims`, after a first axis of size `batch` if there is one.
absl::StatusOr<Shape> WithBatch(std::optional<int64_t> batch, IntSpan dims);

// Fails for a name that leads out of `folder`.
absl::StatusOr<std::string> PathWithin(const std::string& folder,
                                       const std::string& name);

// Zeros, or the raw elements in a file of `folder`. A file that holds one item
// of a batch is repeated. If it `may_be_longer`, what follows is ignored.
absl::StatusOr<Tensor> SampleTensor(DataType type, const Shape& shape,
                                    const std::string& folder,
                                    const std::string& file,
                                    bool may_be_longer = false);

// At most ten years, which is as good as for ever and cannot overflow a clock.
std::chrono::microseconds Microseconds(uint64_t count);

}  // namespace inlay

#endif  // SERVER_CONFIG_SECTIONS_H_
