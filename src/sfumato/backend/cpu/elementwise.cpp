// Elementwise chains, run as a register program whose registers are tiles that fit the L1 cache.

#include <algorithm>

#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/backend/cpu/walk.h"
#include "sfumato/backend/cpu/workspace.h"
#include "sfumato/ops/fused.h"

namespace sfumato::cpu {
namespace {

constexpr int64_t kTile = 512;
constexpr int64_t kAhead = 2 * kTile;

op::Program program_of(const Node& node) {
  if (node.op == &op::program) return node.attributes.as<op::Program>();
  op::Program::Instruction only{node.attributes.as<op::Elementwise>().function, {}};
  for (int i = 0; i < std::ssize(node.inputs); ++i) only.operands[i] = i;
  return {.instructions = {only}};
}

struct ProgramRunner {
  struct Input {
    Walk walk;
    bool in_place;    ///< Whether tiles of it can be read where they are.
    bool is_uniform;  ///< Whether all of its tiles are the same.
  };

  ProgramRunner(const Node& node, InputStrides strides, const Axes& order)
      : program(program_of(node)), count(element_count(node.types[0].shape)) {
    const Shape& shape = node.types[0].shape;
    for (size_t i = 0; i < strides.size(); ++i) {
      const TensorType& type = node.inputs[i].type();
      const Walk walk(type.dtype, shape, broadcast_strides(type.shape, strides[i], shape), order);
      inputs.push_back({walk, type.dtype == DType::F32 && walk.is_dense()});
      // In tiles of whole pixels, a value for each channel need be laid out only once.
      if (const int64_t period = walk.period().value_or(1);
          period % kStrip == 0 && period <= 2 * kTile) {
        tile_size = std::max(kTile / period * period, period);
      }
    }
    for (Input& input : inputs) {
      const auto period = input.walk.period();
      input.is_uniform = period && tile_size % *period == 0;
    }
    const int64_t values =
        std::ssize(inputs) + std::ssize(program.constants) + std::ssize(program.instructions);
    registers = workspace.per_thread(values * tile_size, threads);
    addresses = workspace.per_thread<const float*>(values, threads);
    workspace.limit_to(threads.pieces(ceil_div(count, tile_size), tile_size));
  }

  void run(const Arguments& arguments) const {
    threads.ranges(ceil_div(count, tile_size), tile_size,
                   [&](int64_t begin, int64_t end, int thread) {
                     for (int64_t tile = begin; tile < end; ++tile) {
                       run_tile(arguments, tile * tile_size, tile == begin, thread);
                     }
                   });
  }

  void run_tile(const Arguments& arguments, int64_t start, bool is_first, int thread) const {
    const int64_t length = std::min(tile_size, count - start);
    const float** const values = addresses.in(arguments, thread);
    const float** value = values;
    float* tile = registers.in(arguments, thread);
    for (size_t i = 0; i < inputs.size(); ++i, tile += tile_size) {
      const auto& [walk, in_place, is_uniform] = inputs[i];
      if (!in_place && (is_first || !is_uniform))
        walk.read(arguments.inputs[i], start, length, tile);
      *value++ = in_place ? arguments.input(i) + start : tile;
    }
    for (const float constant : program.constants) {
      if (is_first) std::fill_n(tile, length, constant);
      *value++ = std::exchange(tile, tile + tile_size);
    }
    for (int64_t done = 0; const auto& instruction : program.instructions) {
      fetch(arguments, start + kAhead,
            {tile_size / kStrip, std::ssize(program.instructions), done++});
      const auto [a, b, c] = instruction.operands;
      float* result = &instruction == &program.instructions.back()
                          ? arguments.output() + start
                          : std::exchange(tile, tile + tile_size);
      simd::map(instruction.function, {values[a], values[b], values[c]}, length, result);
      *value++ = result;
    }
  }

  /// Some cache lines of a later tile. Memory would otherwise rest while a program computes.
  void fetch(const Arguments& arguments, int64_t start, Share lines) const {
    if (start >= count) return;
    const auto fetch_from = [&](const float* data) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        __builtin_prefetch(data + start + line * kStrip, 0, 2);
      }
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].in_place) fetch_from(arguments.input(i));
    }
    fetch_from(arguments.output());
  }

  op::Program program;
  int64_t count;
  int64_t tile_size = kTile;
  std::vector<Input> inputs;
  Threads threads;
  Workspace workspace;
  Workspace::PerThread<float> registers;
  Workspace::PerThread<const float*> addresses;
};

bool accepts(const Node& node) {
  return node.op == &op::program ||
         (node.op == &op::elementwise && node.types[0].dtype == DType::F32);
}

Kernel prepare(const Node& node, InputStrides strides) {
  const Axes order = elementwise_order(node, strides);
  Kernel kernel = kernel_of("elementwise", ProgramRunner(node, strides, order));
  kernel.output_strides = {dense_strides(node.types[0].shape, order)};
  return kernel;
}

}  // namespace

Axes elementwise_order(const Node& node, InputStrides strides) {
  const Shape& shape = node.types[0].shape;
  for (size_t i = 0; i < strides.size(); ++i) {
    if (node.inputs[i].shape() == shape && extent(shape, strides[i]) >= element_count(shape)) {
      return storage_order(strides[i]);
    }
  }
  return all_axes(shape.size());
}

const KernelFamily kElementwise{accepts, prepare};

}  // namespace sfumato::cpu
