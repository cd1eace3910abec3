#include "server/http/compression.h"

#include <zlib.h>

#include "absl/cleanup/cleanup.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// What zlib adds to its window's size to mean a framing.
constexpr int kGzip = 16;
constexpr int kEither = 32;
constexpr int kDefaultMemoryLevel = 8;

// Runs `step` until it gives other than Z_OK, or `output` is past `limit`.
template <typename Step>
int Pump(z_stream& stream, absl::string_view input, size_t limit,
         std::string& output, Step step) {
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();  // Messages are under 4 GiB.
  int result = Z_OK;
  while (result == Z_OK && output.size() <= limit) {
    char piece[64 << 10];
    stream.next_out = reinterpret_cast<Bytef*>(piece);
    stream.avail_out = sizeof(piece);
    result = step();
    output.append(piece, sizeof(piece) - stream.avail_out);
  }
  return result;
}

}  // namespace

absl::StatusOr<std::string> Inflate(absl::string_view bytes, size_t limit) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEither) != Z_OK)
    return absl::InternalError("cannot start zlib");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::string output;
  const int result = Pump(stream, bytes, limit, output, [&] {
    const int step = inflate(&stream, Z_NO_FLUSH);
    // A gzip file may have several members.
    return step == Z_STREAM_END && stream.avail_in > 0 ? inflateReset(&stream)
                                                       : step;
  });
  if (result == Z_STREAM_END || result == Z_OK) return output;
  return Invalid("cannot decompress the body: ",
                 stream.msg != nullptr ? stream.msg : "it is truncated");
}

absl::StatusOr<std::string> Deflate(absl::string_view bytes, bool as_gzip) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED,
                   MAX_WBITS + (as_gzip ? kGzip : 0), kDefaultMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    return absl::InternalError("cannot start zlib");
  const absl::Cleanup end = [&] { deflateEnd(&stream); };
  std::string output;
  if (Pump(stream, bytes, SIZE_MAX, output,
           [&] { return deflate(&stream, Z_FINISH); }) == Z_STREAM_END)
    return output;
  return absl::InternalError("cannot compress the reply");
}

}  // namespace inlay
