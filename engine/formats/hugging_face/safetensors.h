// Weights in safetensors files: a 64-bit length, a JSON header that gives each
// tensor's type, shape and bytes, and then those bytes.
#ifndef ENGINE_FORMATS_HUGGING_FACE_SAFETENSORS_H_
#define ENGINE_FORMATS_HUGGING_FACE_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/folder_files.h"
#include "engine/system/memory_budget.h"
#include "inlay/tensor.h"

namespace inlay {

// Errors name the file or the tensor.
class Safetensors {
 public:
  // Reads only the headers of `names`, which are one file or its shards.
  // `charge` takes each tensor before it is read, and must outlive the result.
  static absl::StatusOr<Safetensors> Open(FolderFiles& files,
                                          absl::Span<const std::string> names,
                                          MemoryBudget::Charge& charge);

  bool Has(const std::string& name) const { return entries_.contains(name); }

  // As float32, from that or a 16-bit float. An axis of `shape` may be open.
  absl::StatusOr<Tensor> Read(const std::string& name, IntSpan shape) const;
  // Likewise, but in the type that it has in its file.
  absl::StatusOr<Tensor> ReadStored(const std::string& name,
                                    IntSpan shape) const;

 private:
  struct Entry {
    std::string path;
    std::string type;  // As the header spells it.
    Shape shape;
    int64_t offset = 0;  // In the file.
    int64_t bytes = 0;
  };

  explicit Safetensors(MemoryBudget::Charge& charge) : charge_(&charge) {}

  absl::Status ReadHeader(const std::string& path);
  absl::StatusOr<Tensor> ReadEntry(const Entry& entry) const;

  MemoryBudget::Charge* charge_;
  std::map<std::string, Entry> entries_;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_SAFETENSORS_H_
