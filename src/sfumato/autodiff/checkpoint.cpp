#include "sfumato/autodiff/checkpoint.h"

#include <algorithm>
#include <numeric>

#include "sfumato/core/graph.h"
#include "sfumato/core/modes.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/work.h"

namespace sfumato {
namespace {

thread_local RecomputeScope* current_scope = nullptr;

double work_of(const Node& node) {
  return std::max(multiply_adds(node), static_cast<double>(element_count(node.types[0].shape)));
}

RecomputeScope::Checkpoint measure(const Nodes& nodes) {
  RecomputeScope::Checkpoint total{};
  for (const auto& node : nodes) {
    if (node->op->view != nullptr) continue;
    for (const TensorType& type : node->types) total.bytes += type.bytes();
    total.work += work_of(*node);
  }
  return total;
}

/// `results` on a marked copy of `nodes`, in which only their own nodes keep their values.
Tensors without_intermediates(Tensors results, const Nodes& nodes, int64_t number) {
  PerTensor<Tensor> copies;
  const auto use_copies = [&](Tensors& tensors) {
    for (Tensor& tensor : tensors) {
      if (copies[tensor]) tensor = copies[tensor];
    }
  };
  for (const auto& node : nodes) {
    const auto copy = std::make_shared<Node>(*node);
    copy->serial = Node::next_serial();
    copy->checkpoint = number;
    if (std::ranges::count(results, node, &Tensor::shared_node) == 0) copy->results.clear();
    use_copies(copy->inputs);
    for (const Tensor& output : results_of(copy)) copies.at(*node, output.index()) = output;
  }
  use_copies(results);
  return results;
}

}  // namespace

Tensor checkpoint(const std::function<Tensor()>& block) {
  return checkpoint_all([&] { return Tensors{block()}; }).front();
}

Tensors checkpoint_all(const std::function<Tensors()>& block) {
  if (!Tape::is_recording()) return block();
  const int64_t start = Node::next_serial();
  Tensors results = block();
  const Nodes nodes =
      nodes_of(results, [&](const Node& node) { return node.watched && node.serial > start; });
  if (nodes.empty() || (current_scope != nullptr && !current_scope->add(measure(nodes)))) {
    return results;
  }
  return without_intermediates(std::move(results), nodes, Node::next_serial());
}

RecomputeScope::RecomputeScope(std::vector<bool> chosen, bool others)
    : outer_(std::exchange(current_scope, this)), chosen_(std::move(chosen)), others_(others) {}

RecomputeScope::~RecomputeScope() { current_scope = outer_; }

bool RecomputeScope::add(const Checkpoint& checkpoint) {
  const size_t index = checkpoints_.size();
  checkpoints_.push_back(checkpoint);
  return index < chosen_.size() ? chosen_[index] : others_;
}

std::vector<bool> RecomputeScope::cheapest(const std::vector<Checkpoint>& checkpoints, int count) {
  std::vector<size_t> order(checkpoints.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return checkpoints[i].work / static_cast<double>(checkpoints[i].bytes + 1);
  });
  std::vector<bool> chosen(checkpoints.size());
  for (int i = 0; i < count && i < std::ssize(order); ++i) chosen[order[i]] = true;
  return chosen;
}

}  // namespace sfumato
