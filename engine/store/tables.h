// Turns the cache's tables into bytes and back.
#ifndef ENGINE_STORE_TABLES_H_
#define ENGINE_STORE_TABLES_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/store/stored_generated.h"

namespace inlay {

// With their length before them.
template <typename Object>
std::string BytesOf(const Object& object) {
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(Object::TableType::Pack(builder, &object));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()),
          builder.GetSize()};
}

// Takes them from the front of `bytes`.
template <typename Object>
absl::StatusOr<Object> Take(std::string_view& bytes) {
  using Table = typename Object::TableType;
  constexpr int kMaxDepth = 256;  // Each subgraph takes three.
  constexpr size_t kPrefix = sizeof(flatbuffers::uoffset_t);
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  const size_t size = bytes.size() < kPrefix
                          ? 0
                          : kPrefix + flatbuffers::GetPrefixedSize(start);
  if (size > std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1) ||
      !flatbuffers::Verifier(start, size, kMaxDepth, UINT32_MAX)
           .VerifySizePrefixedBuffer<Table>(nullptr)) {
    return absl::DataLossError("an entry's tables are damaged");
  }
  Object object;
  flatbuffers::GetSizePrefixedRoot<Table>(start)->UnPackTo(&object);
  bytes.remove_prefix(size);
  return object;
}

}  // namespace inlay

#endif  // ENGINE_STORE_TABLES_H_
