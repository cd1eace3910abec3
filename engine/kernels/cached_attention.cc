#include "engine/kernels/cached_attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/kernels/gemm/gemm.h"
#include "engine/kernels/normalize.h"

namespace inlay {
namespace {

// Enough to use a block well while it is cached. Their scores are the only
// memory that grows with the text.
constexpr int64_t kPartRows = 24;

int64_t GroupOf(const CachedAttention& layer) {
  return layer.query_heads / layer.cache.shape.heads;
}

int64_t TokensPerPart(const CachedAttention& layer) {
  return std::max<int64_t>(kPartRows / GroupOf(layer), 1);
}

// The head's values follow.
float* KeysOf(const CachedAttention& layer, int64_t block, int64_t head) {
  const KvShape& shape = layer.cache.shape;
  return layer.cache.blocks[block] +
         (layer.layer * shape.heads + head) * 2 * shape.head_floats();
}

// Writes one head, rotated and scaled, with its elements `stride` apart.
void Rotate(const CachedAttention& layer, int64_t token, const float* from,
            float scale, float* to, int64_t stride) {
  const int64_t pairs = layer.pairs;
  const int64_t step = layer.interleaved ? 2 : 1;
  const int64_t gap = layer.interleaved ? 1 : pairs;
  for (int64_t i = 0; i < pairs; ++i) {
    const float cosine = layer.cosines[token * pairs + i];
    const float sine = layer.sines[token * pairs + i];
    const float real = from[i * step];
    const float imaginary = from[i * step + gap];
    to[i * step * stride] = (real * cosine - imaginary * sine) * scale;
    to[(i * step + gap) * stride] = (real * sine + imaginary * cosine) * scale;
  }
  for (int64_t i = 2 * pairs; i < layer.cache.shape.head_size; ++i)
    to[i * stride] = from[i] * scale;
}

// Its rows are the queries of some tokens that share a head of the cache.
class AttentionPart {
 public:
  AttentionPart(const CachedAttention& layer, int64_t head, int64_t first_token)
      : layer_(layer),
        head_(head),
        first_token_(first_token),
        tokens_(std::min(TokensPerPart(layer), layer.tokens - first_token)) {
    memory_.floats.resize(
        std::max<size_t>(memory_.floats.size(), rows_ * pitch_));
    memory_.queries.resize(rows_);
    memory_.scores.resize(rows_);
    memory_.out.resize(rows_);
  }

  void Run() {
    for (int64_t row = 0; row < rows_; ++row) Prepare(row);
    {
      const DenormalScope mode(kernel_.denormals);
      for (int64_t key = begin_; key < end_; key += kernel_.nr) Score(key);
    }
    for (int64_t token = 0; token < tokens_; ++token) Weigh(token);
    const DenormalScope mode(kernel_.denormals);
    for (int64_t key = begin_; key < end_; key += kKvBlockTokens) Mix(key);
  }

 private:
  struct Memory {
    std::vector<float> floats;  // Each row's scores, and then its query.
    std::vector<const std::byte*> queries;
    std::vector<std::byte*> scores;
    std::vector<std::byte*> out;
  };

  static Memory& OfThisThread() {
    thread_local Memory memory;
    return memory;
  }

  // Of the keys that a token sees.
  int64_t EndOf(int64_t token) const {
    return layer_.cache.length + first_token_ + token + 1;
  }
  int64_t BeginOf(int64_t token) const {
    return layer_.window > 0
               ? std::max<int64_t>(EndOf(token) - layer_.window, 0)
               : 0;
  }

  void Prepare(int64_t row) {
    const int64_t token = first_token_ + row / group_;
    const int64_t at =
        (token * layer_.query_heads + head_ * group_ + row % group_) * size_;
    float* scores = &memory_.floats[row * pitch_];
    float* query = scores + pitch_ - size_;
    Rotate(layer_, token, layer_.queries + at, layer_.scale, query, 1);
    memory_.queries[row] = reinterpret_cast<const std::byte*>(query);
    memory_.scores[row] = reinterpret_cast<std::byte*>(scores);
    memory_.out[row] = reinterpret_cast<std::byte*>(layer_.out + at);
  }

  const float* KeysAt(int64_t key) const {
    return KeysOf(layer_, key / kKvBlockTokens, head_) +
           key % kKvBlockTokens * size_;
  }
  const float* ValuesAt(int64_t key) const {
    return KeysAt(key) + layer_.cache.shape.head_floats();
  }

  void Multiply(GemmBlock block, GemmSpan span, const float* panel,
                const float* next, int64_t next_floats) const {
    block.rows = rows_;
    block.spans = {&span, 1};
    block.panel = reinterpret_cast<const std::byte*>(panel);
    block.upcoming = {reinterpret_cast<const std::byte*>(next),
                      next_floats * sizeof(float)};
    block.out_is_cached = true;
    kernel_.multiply(block);
  }

  // The scores past the last key mean nothing, and are never read.
  void Score(int64_t key) const {
    const int64_t next = key + kernel_.nr;
    Multiply({.columns = kernel_.nr,
              .a = memory_.queries.data(),
              .out = memory_.scores.data(),
              .column = key - begin_},
             {0, size_}, KeysAt(key),
             next < end_ ? KeysAt(next) : ValuesAt(begin_), kernel_.nr * size_);
  }

  void Weigh(int64_t token) const {
    float* scores = &memory_.floats[token * group_ * pitch_];
    const int64_t begin = BeginOf(token) - begin_;
    const int64_t end = EndOf(token) - begin_;
    for (float* row = scores; row < scores + group_ * pitch_; row += pitch_) {
      std::fill(row, row + begin, 0.0F);
      std::fill(row + end, row + end_ - begin_, 0.0F);
      for (int64_t i = begin; layer_.softcap > 0 && i < end; ++i)
        row[i] = std::tanh(row[i] / layer_.softcap) * layer_.softcap;
    }
    Normalize({.op = NormalizeOp::kSoftmax,
               .rows = group_,
               .length = end - begin,
               .in = scores + begin,
               .in_stride = pitch_,
               .out = scores + begin,
               .out_stride = pitch_});
  }

  void Mix(int64_t key) const {
    const int64_t next =
        key + kKvBlockTokens < end_ ? key + kKvBlockTokens : key;
    for (int64_t column = 0; column < size_; column += kernel_.nr) {
      const int64_t columns = std::min<int64_t>(kernel_.nr, size_ - column);
      Multiply({.columns = columns,
                .a = memory_.scores.data(),
                .out = memory_.out.data(),
                .column = column,
                .resume = key > begin_},
               {key - begin_, std::min(kKvBlockTokens, end_ - key)},
               ValuesAt(key) + column * kKvBlockTokens,
               ValuesAt(next) + column * kKvBlockTokens,
               next > key ? columns * kKvBlockTokens : 0);
    }
  }

  const CachedAttention& layer_;
  const int64_t head_;
  const int64_t first_token_;
  const int64_t tokens_;
  const GemmKernel& kernel_ = FindGemmKernel(NumberFormat::kFloat32);
  const int64_t size_ = layer_.cache.shape.head_size;
  const int64_t group_ = GroupOf(layer_);
  const int64_t rows_ = tokens_ * group_;
  // Of the keys that any row sees, from the start of a block.
  const int64_t begin_ = BeginOf(0) / kKvBlockTokens * kKvBlockTokens;
  const int64_t end_ = EndOf(tokens_ - 1);
  // With a cache line more, lest the rows all fall in one set of the cache.
  const int64_t pitch_ = RoundUp(end_ - begin_, kKvBlockTokens) + 16 + size_;
  Memory& memory_ = OfThisThread();
};

}  // namespace

void CachedAttention::Store() const {
  const GemmKernel& kernel = FindGemmKernel(NumberFormat::kFloat32);
  const int64_t size = cache.shape.head_size;
  for (int64_t head = 0; head < cache.shape.heads; ++head) {
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t at = (token * cache.shape.heads + head) * size;
      const int64_t place = (cache.length + token) % kKvBlockTokens;
      float* block =
          KeysOf(*this, (cache.length + token) / kKvBlockTokens, head);
      const int64_t lane = place % kernel.nr;
      Rotate(*this, token, keys + at, 1, block + (place - lane) * size + lane,
             kernel.nr);
      for (int64_t column = 0; column < size; column += kernel.nr) {
        const int64_t columns = std::min<int64_t>(kernel.nr, size - column);
        std::copy_n(values + at + column, columns,
                    block + cache.shape.head_floats() +
                        column * kKvBlockTokens +
                        place * RoundUp(columns, kernel.lanes));
      }
    }
  }
}

int64_t CachedAttention::parts() const {
  return cache.shape.heads * CeilDiv(tokens, TokensPerPart(*this));
}

int64_t CachedAttention::multiplies_per_part() const {
  return 2 * kPartRows * (cache.length + tokens) * cache.shape.head_size;
}

void CachedAttention::Attend(int64_t part) const {
  const int64_t per_head = parts() / cache.shape.heads;
  AttentionPart(*this, part / per_head, part % per_head * TokensPerPart(*this))
      .Run();
}

}  // namespace inlay
