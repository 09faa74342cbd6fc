#include <fmt/ranges.h>

#include <algorithm>

#include "sfumato/compiler/schedule.h"
#include "sfumato/core/device.h"
#include "sfumato/core/graph.h"
#include "sfumato/ops/views.h"
#include "sfumato/ops/work.h"

namespace sfumato {
namespace {

using Kind = Schedule::Block::Kind;
using Address = Schedule::Address;

/// Where a tensor will be.
struct Place {
  int block = -1;
  Layout layout;
};

struct Converted {
  int block = -1;
  int64_t step = 0;
};

class Lowering {
 public:
  Lowering(const Tensors& inputs, const std::vector<int>& steady_inputs, const Backend& backend)
      : backend_(backend) {
    schedule_.device = backend.device();
    schedule_.input_types = types_of(inputs);
    schedule_.steady_inputs = steady_inputs;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      const bool steady = std::ranges::count(steady_inputs, index) > 0;
      places_[inputs[index]] = {add_block({Kind::Input, inputs[index].type().bytes()}, steady),
                                {row_major(inputs[index].shape())}};
    }
  }

  void add(const Node& node) {
    if (node.op->view != nullptr) {
      const Place input = place_of(node.inputs[0]);
      if (auto layout = node.op->view(node, input.layout)) {
        places_.at(node, 0) = {input.block, *std::move(layout)};
        return;
      }
    }
    add_kernel(node, true);
  }

  void add_output(const Tensor& output) {
    int block = place_of(output).block;
    if (!fills_fresh_block(output)) {
      const auto copy = make_node(op::reshape, {output}, op::NewShape{output.shape()});
      add_kernel(*copy, false);
      block = places_.at(*copy, 0).block;
    }
    schedule_.blocks[block].kind = Kind::Output;
    schedule_.outputs.emplace_back(block, output.type());
  }

  Schedule finish() && {
    std::ranges::stable_partition(schedule_.steps, [](auto& step) { return step.report.hoisted; });
    return std::move(schedule_);
  }

 private:
  int add_block(Schedule::Block block, bool steady) {
    schedule_.blocks.push_back(block);
    is_steady_.push_back(steady);
    return static_cast<int>(schedule_.blocks.size()) - 1;
  }

  Place place_of(const Tensor& tensor) {
    Place& place = places_[tensor];
    if (place.block < 0) {
      require(tensor.has_values(),
              "a compiled function uses a tensor of {} that is not among its inputs and has no "
              "values",
              tensor.type());
      place = {add_block({Kind::Constant, 0, std::ssize(schedule_.constants)}, true),
               tensor.storage().layout};
      schedule_.constants.push_back(tensor);
    }
    return place;
  }

  Address address_of(const Tensor& tensor) {
    const Place place = place_of(tensor);
    return {place.block, place.layout.offset * size_of(tensor.dtype())};
  }

  bool fills_fresh_block(const Tensor& tensor) {
    const auto [index, layout] = place_of(tensor);
    const Schedule::Block& block = schedule_.blocks[index];
    return block.kind == Kind::Scratch && !is_steady_[index] && layout.offset == 0 &&
           block.bytes == tensor.type().bytes() &&
           same_strides(tensor.shape(), layout.strides, row_major(tensor.shape()));
  }

  /// Adds a step and the blocks that it writes. It is hoisted if all that it reads is steady.
  std::vector<int> add_step(Schedule::Step step, const std::vector<int64_t>& output_bytes,
                            int64_t workspace_bytes, bool may_hoist) {
    const bool steady = may_hoist && std::ranges::all_of(step.inputs, [&](const Address& input) {
                          return is_steady_[input.block];
                        });
    for (const Address& input : step.inputs) {
      Kind& kind = schedule_.blocks[input.block].kind;
      if (!steady && is_steady_[input.block] && kind == Kind::Scratch) kind = Kind::Hoisted;
    }
    for (const int64_t bytes : output_bytes) {
      step.outputs.push_back(add_block({Kind::Scratch, bytes}, steady));
    }
    step.workspace = add_block({Kind::Scratch, workspace_bytes}, steady);
    step.report.hoisted = steady;
    return schedule_.steps.emplace_back(std::move(step)).outputs;
  }

  /// The block that holds `tensor` in another form: a packed weight, or the result of a step.
  int convert(const Tensor& tensor, const Conversion& conversion, const std::string& module) {
    // Neighbouring steps share a copy. Keeping one for longer, as for the backward pass, would
    // double the memory of all trained weights.
    constexpr int64_t kSharingSteps = 8;
    const Address source = address_of(tensor);
    Converted& known =
        converted_[fmt::format("{} {} {}", source.block, source.offset, conversion.format)];
    const int64_t now = std::ssize(schedule_.steps);
    if (known.block < 0 || (!is_steady_[source.block] && now - known.step > kSharingSteps)) {
      const bool is_constant = schedule_.blocks[source.block].kind == Kind::Constant;
      known = {is_constant ? add_weight(tensor, conversion)
                           : add_copy(aligned_address_of(tensor, module), conversion, module),
               now};
    }
    return known.block;
  }

  int add_weight(const Tensor& tensor, const Conversion& conversion) {
    const auto [block, layout] = place_of(tensor);
    const Tensor& constant = schedule_.constants[schedule_.blocks[block].position];
    const auto& weight = schedule_.weights.emplace_back(PackedWeight::find(
        {tensor.type(), {constant.storage().buffer, layout}}, conversion, schedule_.device));
    return add_block({Kind::Weight, weight->bytes(), std::ssize(schedule_.weights) - 1}, true);
  }

  int add_copy(Address source, const Conversion& conversion, const std::string& module) {
    Schedule::Step step{
        .run = [run = conversion.run](const Arguments& on) { run(on.inputs[0], on.outputs[0]); },
        .inputs = {source},
        .report = {"convert", module, conversion.format},
        .cost = {.bytes = conversion.bytes}};
    return add_step(std::move(step), {conversion.bytes}, 0, true).front();
  }

  int64_t spanned_bytes(const Tensor& tensor) {
    return extent(tensor.shape(), place_of(tensor).layout.strides) * size_of(tensor.dtype());
  }

  Address aligned_address_of(const Tensor& tensor, const std::string& module) {
    const Address address = address_of(tensor);
    Device* device = schedule_.device;
    if (device == nullptr || address.offset % Device::kViewAlignment == 0) return address;
    const int64_t bytes = spanned_bytes(tensor);
    const auto copy = [=](const std::byte* source, std::byte* target) {
      device->copy({target, source, bytes});
    };
    return {add_copy(address, {"aligned", bytes, copy}, module)};
  }

  /// A device reads no constant in place. On the host, reading a bias there would keep far more of
  /// its file mapped than its own bytes.
  std::optional<Conversion> copy_of_constant(const Tensor& tensor) {
    constexpr int64_t kMappedAtOnce = int64_t{64} << 10;
    const Place place = place_of(tensor);
    const Schedule::Block& block = schedule_.blocks[place.block];
    if (block.kind != Kind::Constant) return {};
    const int64_t bytes = spanned_bytes(tensor);
    if (schedule_.device != nullptr) return Conversion{fmt::format("{} bytes", bytes), bytes};
    const Buffer& buffer = *schedule_.constants[block.position].storage().buffer;
    if (bytes >= kMappedAtOnce || !buffer.loads_on_demand()) return {};
    return Conversion{fmt::format("{} bytes", bytes), bytes,
                      [bytes](const std::byte* source, std::byte* target) {
                        std::copy_n(source, bytes, target);
                      }};
  }

  void add_kernel(const Node& node, bool may_hoist) {
    std::vector<Strides> strides;
    for (const Tensor& input : node.inputs) strides.push_back(place_of(input).layout.strides);
    Kernel kernel = prepare_kernel(backend_, node, strides);
    Schedule::Step step{
        .run = std::move(kernel.run),
        .report = {kernel.name, node.path ? *node.path : "",
                   fmt::format("{}({}) -> {}", node.op->name,
                               fmt::join(types_of(node.inputs), ", "), fmt::join(node.types, ", ")),
                   kernel.fallback},
        .cost = {2 * multiply_adds(node), kernel.workspace_bytes}};
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Tensor& input = node.inputs[index];
      step.cost.bytes += input.type().bytes();
      const auto conversion =
          kernel.conversions[index] ? kernel.conversions[index] : copy_of_constant(input);
      step.inputs.push_back(conversion ? Address{convert(input, *conversion, step.report.module)}
                                       : aligned_address_of(input, step.report.module));
      if (Schedule::Block& block = schedule_.blocks[step.inputs.back().block];
          block.kind == Kind::Constant) {
        block.bytes = std::max(block.bytes, input.type().bytes());
      }
    }
    std::vector<int64_t> bytes;
    for (const TensorType& type : node.types) step.cost.bytes += bytes.emplace_back(type.bytes());
    const std::vector<int> blocks =
        add_step(std::move(step), bytes, kernel.workspace_bytes, may_hoist);
    for (int index = 0; index < std::ssize(blocks); ++index) {
      places_.at(node, index) = {blocks[index], {kernel.output_strides[index]}};
    }
  }

  const Backend& backend_;
  Schedule schedule_;
  std::vector<bool> is_steady_;  ///< By block.
  PerTensor<Place> places_;
  std::unordered_map<std::string, Converted> converted_;
};

}  // namespace

Schedule lower(const Tensors& inputs, const Tensors& outputs, const std::vector<int>& steady_inputs,
               const Backend& backend) {
  Lowering lowering(inputs, steady_inputs, backend);
  for (const auto& node : pending_nodes(outputs)) lowering.add(*node);
  for (const Tensor& output : outputs) lowering.add_output(output);
  return std::move(lowering).finish();
}

}  // namespace sfumato
