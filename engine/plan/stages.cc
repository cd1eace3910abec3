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
  explicit Stager(const Graph& graph)
      : graph_(graph),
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
    for (const Graph::Port& input : graph_.inputs) per_run_[input.value] = true;
    std::map<std::string, int> signatures;
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const OpDef* def = FindOp(node.op);
      Stages::NodeInfo info{
          .outputs = {node.outputs.begin(), node.outputs.end()},
          .def = def,
          .random = def->random,
          .signature = signatures.emplace(node.Signature(), signatures.size())
                           .first->second};
      for (const ValueId input : node.inputs) {
        info.inputs.push_back({input, def->need(info.inputs.size())});
      }
      stages_.nodes.push_back(std::move(info));
      bool per_run = def->random;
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

  // Each node goes as early as it can: with its inputs' producers, or just
  // after one that must run before the node can be planned.
  void CutSegments() {
    stages_.segments.resize(1);
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      ForEachInput(n, [&](ValueId value, Need need) {
        if (producer_[value] == kNoNode) return;
        const int wait = need == Need::kValues && per_run_[value] ? 1 : 0;
        segment_[n] = std::max(segment_[n], segment_[producer_[value]] + wait);
      });
      if (segment_[n] == std::ssize(stages_.segments))
        stages_.segments.emplace_back();
      stages_.segments[segment_[n]].nodes.push_back(static_cast<int>(n));
    }
  }

  void ConnectSegments() {
    std::vector<Segment>& segments = stages_.segments;
    std::vector<int> slot(graph_.values.size(), -1);
    for (const Graph::Port& input : graph_.inputs)
      slot[input.value] = stages_.slots++;
    const auto home = [&](ValueId value) {
      return producer_[value] == kNoNode ? 0 : segment_[producer_[value]];
    };
    const auto publish = [&](ValueId value, int port) {
      if (slot[value] < 0) slot[value] = stages_.slots;
      segments[home(value)].outputs.push_back({value, stages_.slots++, port});
    };
    std::map<std::pair<int, ValueId>, size_t> taken;
    const auto take = [&](int s, ValueId value, bool keyed) {
      const bool local =
          producer_[value] != kNoNode ? home(value) == s : !per_run_[value];
      if (local) return;
      if (slot[value] < 0) publish(value, -1);
      std::vector<Segment::Input>& inputs = segments[s].inputs;
      const auto [entry, added] =
          taken.emplace(std::pair(s, value), inputs.size());
      if (added) inputs.push_back({value, slot[value], false});
      inputs[entry->second].keyed |= keyed;
    };

    for (size_t port = 0; port < graph_.outputs.size(); ++port) {
      const ValueId value = graph_.outputs[port].value;
      take(home(value), value, false);
      publish(value, static_cast<int>(port));
    }
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      ForEachInput(n, [&](ValueId value, Need need) {
        take(segment_[n], value, TakesValues(n, need));
      });
    }
  }

  const Graph& graph_;
  Stages stages_;
  std::vector<int> producer_;  // By value.
  std::vector<bool> per_run_;  // By value: whether it is of the run stage.
  std::vector<bool> node_per_run_;
  std::vector<int> segment_;  // By node.
};

}  // namespace

Stages AssignStages(const Graph& graph) { return Stager(graph).Run(); }

}  // namespace inlay
