#include "sfumato/compiler/plan.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "sfumato/compiler/schedule.h"
#include "sfumato/core/eager.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/ops/views.h"

namespace sfumato {
namespace {

using Kind = Schedule::Block::Kind;
using Addresses = std::vector<std::byte*>;  // By block.

/// Runs steps on blocks whose addresses are known.
class Executor {
 public:
  Executor(const Addresses& blocks, Device* device) : blocks_(blocks), device_(device) {}

  void run(Schedule::Step& step) {
    check_interrupt();
    inputs_.clear();
    outputs_.clear();
    for (const auto [block, offset] : step.inputs) inputs_.push_back(blocks_[block] + offset);
    for (const int block : step.outputs) outputs_.push_back(blocks_[block]);
    const Arguments arguments{inputs_, outputs_, blocks_[step.workspace]};
    const Stopwatch running;
    try {
      if (profile_ == nullptr) {
        step.run(arguments);
      } else {
        profile_->measure(step.report, step.cost, [&] {
          step.run(arguments);
          if (device_ != nullptr) device_->synchronize();
        });
      }
    } catch (const Error& error) {
      const StepReport& report = step.report;
      fail("{}: {}", locate(report.signature, std::make_shared<std::string>(report.module)),
           error.what());
    }
    step.report.seconds = running.seconds();
  }

 private:
  const Addresses& blocks_;
  Device* device_;
  Profile* profile_ = Profile::current();
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
};

/// Does the same work on a device again and again: first by itself, which readies its kernels, and
/// from then on by a recording, for as long as its addresses stay.
class Replay {
 public:
  void run(Device& device, const Addresses& addresses, const std::function<void()>& work) {
    if (Profile::current() != nullptr) return work();
    if (has_run_ && addresses != recorded_at_) {
      recording_ = device.record(work);
      recorded_at_ = addresses;
    }
    check_interrupt();
    recording_ ? recording_() : work();
    has_run_ = true;
  }

  bool is_recorded() const { return static_cast<bool>(recording_); }

 private:
  bool has_run_ = false;
  Addresses recorded_at_;
  std::function<void()> recording_;
};

}  // namespace

Tensor as_row_major(const Tensor& x) {
  const Strides strides = row_major(x.shape());
  if (same_strides(x.shape(), x.storage().layout.strides, strides)) return x;
  if (Device* device = x.storage().buffer->device();
      device != nullptr && device == BackendScope::current().device()) {
    const auto copy = make_node(op::reshape, {x}, op::NewShape{x.shape()});
    return {x.type(), evaluate_by_kernel(*copy)[0]};
  }
  const auto buffer = Buffer::allocate(x.type().bytes());
  x.read(buffer->data(), x.dtype());
  return {x.type(), {buffer, {strides}}};
}

struct Plan::State {
  Schedule schedule;
  std::shared_ptr<Arena> arena;
  std::vector<PackedWeight::Data> weights;
  std::shared_ptr<Buffer> hoisted;      ///< Null until the plan loads.
  std::optional<Tensors> hoisted_from;  ///< The steady inputs of the prologue's last whole run.
  Replay replay;

  /// The address of each block, but for inputs and outputs that are not staged.
  Addresses addresses() const {
    std::byte* scratch = arena->reserve(schedule.arena_bytes, schedule.device);
    const auto address = [&](const Schedule::Block& block) -> const std::byte* {
      switch (block.kind) {
        case Kind::Constant:
          // No step reads one that is only packed, and its address would make a deferred one.
          if (block.bytes == 0) return nullptr;
          return schedule.constants[block.position].storage().buffer->data();
        case Kind::Weight:
          return weights[block.position].get();
        case Kind::Hoisted:
          return hoisted->address() + block.position;
        case Kind::Input:
        case Kind::Output:
        case Kind::Scratch:
          break;
      }
      return scratch + block.position;
    };
    Addresses result;
    result.reserve(schedule.blocks.size());
    for (const auto& block : schedule.blocks)
      result.push_back(const_cast<std::byte*>(address(block)));
    return result;
  }

  void run_steps(const Addresses& addresses, bool hoisted_ones) {
    Executor executor(addresses, schedule.device);
    for (Schedule::Step& step : schedule.steps) {
      if (step.report.hoisted == hoisted_ones) executor.run(step);
    }
  }

  void run_in_place(Tensors inputs, const Tensors& outputs, bool with_prologue) {
    Addresses blocks = addresses();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (schedule.device != nullptr) inputs[i] = on_device(*schedule.device, inputs[i]);
      blocks[i] = const_cast<std::byte*>(schedule.device != nullptr ? device_address(inputs[i])
                                                                    : inputs[i].data());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      blocks[schedule.outputs[i].first] = outputs[i].storage().buffer->address();
    }
    if (with_prologue) run_steps(blocks, true);
    run_steps(blocks, false);
  }

  /// By block: whether a step that is about to run reads it.
  std::vector<bool> blocks_read(bool with_prologue) const {
    std::vector<bool> is_read(schedule.blocks.size());
    for (const Schedule::Step& step : schedule.steps) {
      if (step.report.hoisted && !with_prologue) continue;
      for (const Schedule::Address& input : step.inputs) is_read[input.block] = true;
    }
    return is_read;
  }

  void run_staged(const Tensors& inputs, const Tensors& outputs, bool with_prologue) {
    Device& device = *schedule.device;
    const Addresses blocks = addresses();
    const std::vector<bool> is_read = blocks_read(with_prologue);
    std::vector<Device::Copy> copies;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_read[i]) continue;
      if (is_on(device, inputs[i])) {
        copies.push_back({blocks[i], device_address(inputs[i]), inputs[i].type().bytes()});
      } else {
        copy_to(device, blocks[i], inputs[i]);
      }
    }
    device.copy_all(copies);
    if (with_prologue) run_steps(blocks, true);
    replay.run(device, blocks, [&] { run_steps(blocks, false); });
    copies.clear();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Buffer& buffer = *outputs[i].storage().buffer;
      copies.push_back({buffer.address(), blocks[schedule.outputs[i].first], buffer.size()});
    }
    device.copy_all(copies);
  }
};

Plan::Plan(Schedule schedule, std::shared_ptr<Arena> arena)
    : state_(std::make_unique<State>(std::move(schedule), std::move(arena))) {}

Plan::~Plan() = default;

PlanMemory Plan::memory() const {
  const Schedule& schedule = state_->schedule;
  PlanMemory memory{.loading = PackedWeight::loading_bytes(schedule.weights),
                    .hoisted = schedule.hoisted_bytes,
                    .arena = schedule.arena_bytes};
  for (const Schedule::Block& block : schedule.blocks) {
    const bool is_mapped = block.kind == Kind::Constant &&
                           schedule.constants[block.position].storage().buffer->loads_on_demand();
    if (block.kind == Kind::Weight || is_mapped) memory.weights += block.bytes;
    if (block.kind == Kind::Output) memory.outputs += block.bytes;
  }
  return memory;
}

std::vector<StepReport> Plan::steps() const {
  std::vector<StepReport> reports;
  for (const Schedule::Step& step : state_->schedule.steps) reports.push_back(step.report);
  return reports;
}

int Plan::recomputed() const { return state_->schedule.recomputed; }

bool Plan::was_replayed() const { return state_->replay.is_recorded(); }

void Plan::load() {
  if (state_->hoisted) return;
  const auto pack = [&] { state_->weights = PackedWeight::load(state_->schedule.weights); };
  Profile* profile = Profile::current();
  profile != nullptr ? profile->measure({"load weights"}, {}, pack) : pack();
  state_->hoisted = Buffer::allocate(state_->schedule.hoisted_bytes, state_->schedule.device);
}

void Plan::unload() {
  state_->weights.clear();
  state_->hoisted.reset();
  state_->hoisted_from.reset();
  state_->replay = {};
  for (const Tensor& constant : state_->schedule.constants) {
    constant.storage().buffer->release_pages();
  }
}

Tensors Plan::run(const Tensors& inputs) {
  Schedule& schedule = state_->schedule;
  if (types_of(inputs) != schedule.input_types) {
    fail("a plan for {} was given {}", schedule.input_types, types_of(inputs));
  }
  load();
  Tensors dense;
  for (const Tensor& input : inputs) dense.push_back(as_row_major(input));
  std::vector<int64_t> sizes;
  for (const auto& [block, type] : schedule.outputs) sizes.push_back(type.bytes());
  Tensors outputs;
  for (auto& buffer : state_->arena->outputs(sizes, schedule.device)) {
    const TensorType& type = schedule.outputs[outputs.size()].second;
    outputs.emplace_back(type, Storage{std::move(buffer), {row_major(type.shape)}});
  }

  Tensors steady;
  for (const int index : schedule.steady_inputs) steady.push_back(inputs[index]);
  const auto before = std::exchange(state_->hoisted_from, std::nullopt);
  const bool is_current = before && std::ranges::equal(*before, steady, &Tensor::is);
  for (Schedule::Step& step : schedule.steps) step.report.seconds = 0;
  if (schedule.staged) {
    state_->run_staged(dense, outputs, !is_current);
  } else {
    state_->run_in_place(std::move(dense), outputs, !is_current);
  }
  state_->hoisted_from = std::move(steady);
  return outputs;
}

}  // namespace sfumato
