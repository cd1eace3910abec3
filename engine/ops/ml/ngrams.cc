// TfIdfVectorizer, which counts n-grams by walking a trie.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/ops/ml/common.h"
#include "engine/ops/registry.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// Its pool becomes an input, so that any strings in it become integers.
absl::Status ExpandTfIdf(const Node& node, Graph& graph) {
  enum Mode : uint8_t { kCounts, kPresence, kWeightedCounts };
  INLAY_ASSIGN_OR_RETURN(const int mode,
                         ChooseWord(node, "mode", {"TF", "IDF", "TFIDF"}));
  INLAY_ASSIGN_OR_RETURN(const Tensor pool,
                         OneOf(node, {"pool_int64s", "pool_strings"}));
  Attributes attributes = node.attributes;
  for (const char* name : {"mode", "pool_int64s", "pool_strings", "weights"})
    attributes.erase(name);
  Expansion nodes(graph, node);
  ValueId y =
      nodes.Add("inlay.MatchNgrams", {node.inputs[0], nodes.Constant(pool)},
                std::move(attributes));
  if (mode == kPresence) y = nodes.Add("Sign", {y});
  // They go by the output's columns, in ONNX Runtime and ONNX's own reference.
  if (const auto weights = OneOf(node, {"weights"});
      weights.ok() && mode != kCounts)
    y = nodes.Add("Mul", {y, nodes.Constant(*weights)});
  nodes.AddTo(node.outputs, "Identity", {y});
  return absl::OkStatus();
}

// The trie's root is node 0. Its edges are in order of their parents, and then
// of their tokens.
struct NgramTrie {
  static constexpr int64_t kNone = -1;

  int64_t Next(int64_t node, int64_t token) const {
    const int64_t* end = tokens + first_edges[node + 1];
    const int64_t* edge =
        std::lower_bound(tokens + first_edges[node], end, token);
    return edge != end && *edge == token ? children[edge - tokens] : kNone;
  }

  const int64_t* first_edges;  // By node, and one more.
  const int64_t* tokens;       // By edge.
  const int64_t* children;
  const int64_t* columns;  // By node: where its n-gram is counted, or kNone.
};

absl::Status ExpandMatchNgrams(const Node& node, Graph& graph) {
  const Tensor pool = *graph.constant(node.inputs[1]);
  const IntSpan starts = ListOf<int64_t>(node, "ngram_counts");
  const IntSpan indexes = ListOf<int64_t>(node, "ngram_indexes");
  const auto shortest = node.Get<int64_t>("min_gram_length", 0);
  const auto longest = node.Get<int64_t>("max_gram_length", 0);
  const auto skips = node.Get<int64_t>("max_skip_count", 0);
  if (shortest < 1 || longest < shortest || skips < 0)
    return Invalid("its lengths or its max_skip_count are out of range");
  constexpr int64_t kMaxSkips =
      16;  // Each multiplies the time. Converters use 0.
  if (skips > kMaxSkips)
    return Invalid("max_skip_count is over the limit of ", kMaxSkips);
  if (indexes.empty() || std::ranges::min(indexes) < 0)
    return Invalid("ngram_indexes is empty or negative");
  std::map<std::pair<int64_t, int64_t>, int64_t> edges;
  std::vector<int64_t> columns = {NgramTrie::kNone};
  size_t ngram = 0;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end =
        length < std::ssize(starts) ? starts[length] : pool.size();
    if (begin < 0 || begin > end || end > pool.size() ||
        (end - begin) % length != 0)
      return Invalid("ngram_counts does not divide the pool into n-grams");
    for (int64_t at = begin; at < end; at += length, ++ngram) {
      if (ngram == indexes.size())
        return Invalid("ngram_indexes has too few entries");
      if (length < shortest || length > longest) continue;
      int64_t parent = 0;
      for (const int64_t token : pool.values<int64_t>().subspan(at, length))
        parent =
            edges.try_emplace({parent, token}, edges.size() + 1).first->second;
      columns.resize(edges.size() + 1, NgramTrie::kNone);
      columns[parent] = indexes[ngram];
    }
  }
  std::vector<int64_t> first_edges;
  std::vector<int64_t> tokens;
  std::vector<int64_t> children;
  for (const auto& [edge, child] : edges) {
    first_edges.resize(edge.first + 1, std::ssize(tokens));
    tokens.push_back(edge.second);
    children.push_back(child);
  }
  first_edges.resize(columns.size() + 1, std::ssize(tokens));
  Expansion nodes(graph, node);
  nodes.AddTo(
      node.outputs, "inlay.CountNgrams",
      {node.inputs[0], nodes.List(first_edges), nodes.List(tokens),
       nodes.List(children), nodes.List(columns)},
      {{"skips", skips}, {"width", AddSizes(std::ranges::max(indexes), 1)}});
  return absl::OkStatus();
}

// Tokens are `stride` apart within an n-gram. One token has no stride, and so
// counts only once.
void CountInRow(const NgramTrie& trie, IntSpan row, int64_t skips,
                float* counts) {
  for (size_t start = 0; start < row.size(); ++start) {
    const int64_t first = trie.Next(0, row[start]);
    if (first == NgramTrie::kNone) continue;
    if (trie.columns[first] != NgramTrie::kNone) ++counts[trie.columns[first]];
    for (size_t stride = 1;
         std::cmp_less_equal(stride - 1, skips) && start + stride < row.size();
         ++stride) {
      int64_t node = first;
      for (size_t at = start + stride; at < row.size(); at += stride) {
        node = trie.Next(node, row[at]);
        if (node == NgramTrie::kNone) break;
        if (trie.columns[node] != NgramTrie::kNone)
          ++counts[trie.columns[node]];
      }
    }
  }
}

absl::Status CountNgrams(Op& op) {
  const Value& x = op.input(0);
  if (!IsInteger(x.type) || (x.rank() != 1 && x.rank() != 2))
    return Invalid("expected tokens of shape [C] or [N,C], got ",
                   TypeName(x.type), " ", ShapeString(x.shape));
  const int64_t rows = x.rank() == 2 ? x.shape[0] : 1;
  const int64_t length = x.shape.back();
  const int64_t width = op.Int("width");
  const auto run = [=, skips = op.Int("skips")](const Buffers& buffers) {
    const NgramTrie trie{buffers.in<int64_t>(1), buffers.in<int64_t>(2),
                         buffers.in<int64_t>(3), buffers.in<int64_t>(4)};
    constexpr int64_t kTokenCost = 50;
    buffers.ForEach(rows, width / 8 + length * kTokenCost, [&](int64_t row) {
      float* counts = buffers.out<float>() + row * width;
      std::fill_n(counts, width, 0);
      CountInRow(trie, IntSpan(buffers.in<int64_t>(0) + row * length, length),
                 skips, counts);
    });
    return absl::OkStatus();
  };
  std::vector<Value> inputs(op.inputs().begin(), op.inputs().end());
  inputs[0] = op.Cast(x, DataType::kInt64);
  return op.SetOutput(
      op.Call({"n-grams", run}, inputs, DataType::kFloat32,
              x.rank() == 2 ? Shape{rows, width} : Shape{width}));
}

constexpr OpDef kNgramOps[] = {
    {.name = "TfIdfVectorizer",
     .inputs = "x",
     .attributes = "max_gram_length:int! max_skip_count:int! "
                   "min_gram_length:int! mode:string! ngram_counts:ints! "
                   "ngram_indexes:ints! pool_int64s:ints pool_strings:strings "
                   "weights:floats",
     .expand = ExpandTfIdf},
    {"inlay.CountNgrams", "xxxxx", "skips:int! width:int!", CountNgrams},
    {.name = "inlay.MatchNgrams",
     .inputs = "xx",
     .attributes =
         "max_gram_length:int! max_skip_count:int! min_gram_length:int! "
         "ngram_counts:ints! ngram_indexes:ints!",
     .expand = ExpandMatchNgrams,
     .expands_late = true},
};

}  // namespace

absl::Span<const OpDef> NgramOps() { return kNgramOps; }

}  // namespace inlay
