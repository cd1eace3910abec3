// MPNet, of Song et al., 2020: RoBERTa with no token types, whose attention has
// a bias for each distance between two tokens.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

// transformers fixes these three, whatever the config says.
constexpr int64_t kMpNetPaddingId = 1;
constexpr int64_t kBucketsEachWay = 16;
constexpr int64_t kFarthest = 128;  // Greater distances share its bucket.

// Half of the buckets are for one distance each. The rest are two to each
// doubling of it.
int64_t BucketOf(int64_t key_less_query) {
  constexpr uint64_t kExact = kBucketsEachWay / 2;
  const uint64_t distance = std::abs(key_less_query);
  const uint64_t bucket =
      distance < kExact
          ? distance
          : kExact + std::bit_width(distance * distance / (kExact * kExact)) -
                1;
  return std::min<int64_t>(bucket, kBucketsEachWay - 1) +
         (key_less_query > 0 ? kBucketsEachWay : 0);
}

// [heads, tokens, tokens].
ValueId RelativeBias(Encoder& encoder) {
  Expansion& parts = encoder.parts();
  std::vector<int64_t> buckets;
  for (int64_t offset = -kFarthest; offset <= kFarthest; ++offset)
    buckets.push_back(BucketOf(offset));
  const ValueId table = encoder.Weight("encoder.relative_attention_bias",
                                       {Dim::kAny, encoder.heads()});
  const ValueId by_offset = encoder.Add(
      "Transpose", {encoder.Add("Gather", {table, parts.List(buckets)})});
  const ValueId keys = encoder.Positions(encoder.ids());
  const ValueId offsets = encoder.Add(
      "Sub", {keys, encoder.Add("Unsqueeze", {keys, parts.List({1})})});
  const ValueId places = encoder.Add(
      "Clip", {encoder.Add("Add", {offsets, parts.Scalar(kFarthest)}),
               parts.Scalar(0), parts.Scalar(2 * kFarthest)});
  return encoder.Add("Gather", {by_offset, places}, {{"axis", int64_t{1}}});
}

ValueId EncodeMpNet(Encoder& encoder) {
  BertLayer names = kBertLayer;
  names.query = "attention.attn.q";
  names.key = "attention.attn.k";
  names.value = "attention.attn.v";
  names.attention_output = "attention.attn.o";
  names.attention_norm = "attention.LayerNorm";
  const double epsilon = encoder.config()["layer_norm_eps"].Number();
  ValueId x = encoder.Embed("embeddings.word_embeddings", encoder.ids());
  x = encoder.Add(
      "Add",
      {x, encoder.Embed("embeddings.position_embeddings",
                        encoder.PositionsAfterPadding(kMpNetPaddingId))});
  x = encoder.LayerNorm("embeddings.LayerNorm", x, encoder.hidden(), epsilon);
  return encoder.BertLayers("encoder.layer.", names, epsilon, x,
                            RelativeBias(encoder));
}

}  // namespace

const Architecture kMpNet = {
    .prefix = "mpnet.",
    .defaults = kBertDefaults,
    .encode = EncodeMpNet,
    .classify = ClassifyAsRoberta,
    .reserved_positions = [](const JsonValue&) { return kMpNetPaddingId + 1; }};

}  // namespace inlay
