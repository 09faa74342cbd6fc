#pragma once

#include "sfumato/compiler/packed_weight.h"
#include "sfumato/compiler/plan.h"
#include "sfumato/compiler/profile.h"

namespace sfumato {

/// A graph lowered to kernels, and the blocks of memory between them. Views have become addresses.
struct Schedule {
  struct Block {
    enum class Kind : uint8_t {
      Input,     ///< Passed to each call.
      Constant,  ///< Read in place.
      Weight,    ///< A constant, packed when the plan loads.
      Scratch,   ///< In the arena, from the step that writes it to the last that reads it.
      Hoisted,   ///< Written by the prologue, and kept for later calls.
      Output,    ///< Allocated by each call.
    };

    Kind kind;
    int64_t bytes = 0;
    int64_t position = 0;  ///< Its number among the constants or weights; else its offset.
  };

  struct Address {
    int block = 0;
    int64_t offset = 0;  ///< In bytes.
  };

  struct Step {
    std::function<void(const Arguments&)> run;
    std::vector<Address> inputs;
    std::vector<int> outputs;
    int workspace = 0;
    StepReport report;
    StepCost cost;
  };

  Device* device = nullptr;

  /// Whether inputs are copied into the arena, and outputs out of it. Then no address changes from
  /// call to call, and the device can replay the steps.
  bool staged = false;

  TensorTypes input_types;
  std::vector<int> steady_inputs;
  Tensors constants;
  std::vector<std::shared_ptr<PackedWeight>> weights;
  std::vector<Block> blocks;  ///< The inputs come first, in their order.
  std::vector<Step> steps;    ///< The hoisted ones, which are the prologue, come first.
  std::vector<std::pair<int, TensorType>> outputs;  ///< Each fills a block, row-major.
  int64_t arena_bytes = 0;
  int64_t hoisted_bytes = 0;
  int recomputed = 0;
};

/// Selects a kernel for each op of a traced graph, and a layout for each tensor.
Schedule lower(const Tensors& inputs, const Tensors& outputs, const std::vector<int>& steady_inputs,
               const Backend& backend);

/// Places the scratch and staged blocks in one arena, where those that are not needed at once may
/// overlap, and the hoisted ones in a buffer of their own.
void plan_memory(Schedule& schedule);

}  // namespace sfumato
