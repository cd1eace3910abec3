#include "engine/plan/stages.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "engine/ops/registry.h"

namespace inlay {
namespace {

constexpr int kNoNode = -1;

class Stager {
 public:
  Stager(const Graph& graph, bool is_subgraph, Signatures& signatures)
      : graph_(graph),
        is_subgraph_(is_subgraph),
        signatures_(signatures),
        slot_(graph.values.size(), Segment::kNoSlot),
        producer_(graph.values.size(), kNoNode),
        per_run_(graph.values.size()),
        node_per_run_(graph.nodes.size()),
        segment_(graph.nodes.size()) {
    stages_.needed.resize(graph.values.size());
  }

  Stages Run() && {
    SpreadStagesForwards();
    SpreadNeedsBackwards();
    CutSegments();
    ConnectSegments();
    FindSpentSlots();
    return std::move(stages_);
  }

 private:
  // Calls visit(value, need) for each input that node `n` has.
  template <typename Visitor>
  void ForEachInput(size_t n, Visitor visit) const {
    for (const auto [value, need] : stages_.nodes[n].inputs) {
      if (value != kNoValue) visit(value, need);
    }
  }

  // Whether planning node `n` takes the values of an input with this need.
  bool TakesValues(size_t n, Need need) const {
    return need == Need::kValues ||
           (stages_.nodes[n].decides_shape && need != Need::kShapeAlone);
  }

  void SpreadStagesForwards() {
    for (const Graph::ValueInfo& input : graph_.inputs)
      per_run_[input.value] = true;
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const OpDef* def = FindOp(node.op);
      Stages::NodeInfo info{
          .outputs = {node.outputs.begin(), node.outputs.end()},
          .def = def,
          .random = def->random,
          .signature = signatures_.emplace(node.Signature(), signatures_.size())
                           .first->second};
      // CheckOperators has seen that it succeeds.
      if (def->prepare != nullptr) info.prepared = def->prepare(node).value();
      for (const ValueId input : node.inputs) {
        info.inputs.push_back({input, def->need(info.inputs.size())});
      }
      stages_.nodes.push_back(std::move(info));
      bool per_run = def->random || def->interpreted();
      ForEachInput(n, [&](ValueId value, Need need) {
        per_run |= need != Need::kShapeAlone && per_run_[value];
      });
      node_per_run_[n] = per_run;
      for (const ValueId output : node.outputs) {
        if (output == kNoValue) continue;
        producer_[output] = static_cast<int>(n);
        per_run_[output] = per_run;
      }
    }
  }

  void SpreadNeedsBackwards() {
    for (size_t n = graph_.nodes.size(); n-- > 0;) {
      stages_.nodes[n].decides_shape =
          !node_per_run_[n] &&
          std::ranges::any_of(graph_.nodes[n].outputs, [&](ValueId v) {
            return v != kNoValue && stages_.needed[v];
          });
      ForEachInput(n, [&](ValueId value, Need need) {
        if (TakesValues(n, need)) stages_.needed[value] = true;
        if (producer_[value] != kNoNode && need != Need::kShapeAlone &&
            (!node_per_run_[n] || need == Need::kValuesIfKnown)) {
          stages_.nodes[producer_[value]].feeds_planning = true;
        }
      });
    }
  }

  bool IsInterpreted(int node) const {
    return node != kNoNode && stages_.nodes[node].def->interpreted();
  }

  // Each node goes as early as it can: with its inputs' producers, or just
  // after one that must run before the node can be planned. An even level is
  // one segment, and each node of an odd level is interpreted.
  void CutSegments() {
    std::vector<int> level(graph_.nodes.size());
    std::map<int, std::vector<int>> levels = {{0, {}}};
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      ForEachInput(n, [&](ValueId value, Need need) {
        if (producer_[value] == kNoNode) return;
        const int wait = need == Need::kValues && per_run_[value] ? 1 : 0;
        level[n] = std::max(level[n], level[producer_[value]] + wait);
      });
      if ((level[n] % 2 == 1) != IsInterpreted(n)) ++level[n];
      levels[level[n]].push_back(n);
    }
    std::vector<Segment>& segments = stages_.segments;
    for (const auto& [number, nodes] : levels) {
      if (number % 2 == 0) segments.emplace_back();
      for (const int n : nodes) {
        if (number % 2 == 1) segments.push_back({.interpreted = true});
        segment_[n] = static_cast<int>(segments.size()) - 1;
        segments.back().nodes.push_back(n);
      }
    }
  }

  int Home(ValueId value) const {
    return producer_[value] == kNoNode ? 0 : segment_[producer_[value]];
  }

  void Publish(ValueId value, int result) {
    if (slot_[value] == Segment::kNoSlot) slot_[value] = stages_.slots;
    stages_.segments[Home(value)].outputs.push_back(
        {value, stages_.slots++, result});
  }

  int SlotOf(ValueId value) {
    if (value == kNoValue) return Segment::kNoSlot;
    if (slot_[value] != Segment::kNoSlot) return slot_[value];
    if (producer_[value] != kNoNode) {
      Publish(value, -1);
    } else {
      slot_[value] = stages_.slots++;
      stages_.needed[value] = true;
      stages_.constants.push_back({value, slot_[value], false});
    }
    return slot_[value];
  }

  // Makes a value available to a planned segment.
  void Take(int s, ValueId value, bool keyed) {
    if (producer_[value] != kNoNode ? Home(value) == s : !per_run_[value])
      return;
    std::vector<Segment::Input>& inputs = stages_.segments[s].inputs;
    const auto [entry, added] =
        taken_.emplace(std::pair(s, value), inputs.size());
    if (added) inputs.push_back({value, SlotOf(value), false});
    inputs[entry->second].keyed |= keyed;
  }

  void ConnectSegments() {
    for (const Graph::ValueInfo& input : graph_.inputs) {
      slot_[input.value] = stages_.slots++;
    }
    for (Segment& segment : stages_.segments) {
      if (!segment.interpreted) continue;
      for (const ValueId value : graph_.nodes[segment.nodes[0]].outputs) {
        if (value != kNoValue) slot_[value] = stages_.slots++;
        segment.outputs.push_back({value, SlotOf(value), -1});
      }
    }
    for (int result = 0; result < std::ssize(graph_.outputs); ++result) {
      const ValueId value = graph_.outputs[result].value;
      if (is_subgraph_ || IsInterpreted(producer_[value])) {
        stages_.results.push_back({value, SlotOf(value), result});
      } else {
        Take(Home(value), value, false);
        // A plan gives only the ids of strings.
        const bool is_string =
            graph_.outputs[result].spec.type == DataType::kString;
        if (is_string)
          stages_.results.push_back({value, stages_.slots, result});
        Publish(value, is_string ? -1 : result);
      }
    }
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      for (const auto [value, need] : stages_.nodes[n].inputs) {
        if (IsInterpreted(n)) {
          stages_.segments[segment_[n]].inputs.push_back(
              {value, SlotOf(value), false});
        } else if (value != kNoValue) {
          Take(segment_[n], value, TakesValues(n, need));
        }
      }
    }
    std::erase_if(stages_.segments, [](const Segment& segment) {
      return segment.outputs.empty();
    });
  }

  void FindSpentSlots() {
    std::vector<bool> read_later(stages_.slots);
    for (const Segment::Output& result : stages_.results) {
      read_later[result.slot] = true;
    }
    for (auto segment = stages_.segments.rbegin();
         segment != stages_.segments.rend(); ++segment) {
      for (const Segment::Input& input : segment->inputs) {
        if (input.slot == Segment::kNoSlot || read_later[input.slot]) continue;
        read_later[input.slot] = true;
        segment->spent_slots.push_back(input.slot);
      }
    }
  }

  const Graph& graph_;
  const bool is_subgraph_;
  Signatures& signatures_;
  Stages stages_;
  std::vector<int> slot_;  // By value.
  // Where each segment's inputs list each value.
  std::map<std::pair<int, ValueId>, size_t> taken_;
  std::vector<int> producer_;  // By value.
  std::vector<bool> per_run_;  // By value: whether it is of the run stage.
  std::vector<bool> node_per_run_;
  std::vector<int> segment_;  // By node.
};

}  // namespace

Stages AssignStages(const Graph& graph, bool is_subgraph,
                    Signatures& signatures) {
  return Stager(graph, is_subgraph, signatures).Run();
}

}  // namespace inlay
