// Inlay's own operators for language models, which readers and rewrites write.
#ifndef ENGINE_GRAPH_DECODER_NODES_H_
#define ENGINE_GRAPH_DECODER_NODES_H_

namespace inlay {

// (x, weights [columns, depth]): x times the weights, which may be of any float
// type. Under a precision of 4 bits, "least_bits" may ask for 8.
inline constexpr char kLinearLayer[] = "inlay.Linear";
// (table, indices): float32 rows of such weights.
inline constexpr char kEmbeddingLayer[] = "inlay.Embedding";

// The same two, once the weights are a kernel's panels. They have the
// attributes "format", "depth" and "columns".
inline constexpr char kPackedLinear[] = "inlay.PackedLinear";
inline constexpr char kPackedEmbedding[] = "inlay.PackedEmbedding";

// (queries, keys, values, and perhaps cosines and sines), each [1, tokens,
// width]: causal attention that reads and adds to one "layer" of the run's KV
// cache. The other attributes are those of the CachedAttention kernel.
inline constexpr char kCachedAttention[] = "inlay.CachedAttention";

inline constexpr char kMatMulNBits[] = "com.microsoft.MatMulNBits";
inline constexpr char kGatherBlockQuantized[] =
    "com.microsoft.GatherBlockQuantized";
inline constexpr char kGroupQueryAttention[] =
    "com.microsoft.GroupQueryAttention";

}  // namespace inlay

#endif  // ENGINE_GRAPH_DECODER_NODES_H_
