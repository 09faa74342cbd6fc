// Elementwise programs, printed as CUDA, and copies. A source depends on a program's instructions
// and types, and not on its shapes, layouts or constants.

#include <algorithm>

#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

constexpr size_t kMostInputs = 16;

// A shorter side would leave most of a tile's threads idle.
constexpr int64_t kShortestTransposed = 16;

/// `body` computes the result from the elements x0, x1 and so on, and from `constants`.
void launch_map(Recipe& recipe, std::string_view body, std::span<const float> constants,
                std::span<const View> inputs, const View& to) {
  const Walk walk = Walk::like(to);
  std::string operands;
  std::vector<Strides> layouts{to.strides};
  std::vector<Parameter> tensors{strided(to, walk)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const View input = inputs[i].broadcast_to(to.shape);
    operands += fmt::format(", auto x{}", i);
    layouts.push_back(input.strides);
    tensors.push_back(strided(input, walk));
  }
  const std::string function = fmt::format(
      "static DEVICE auto run(const Constants& constants, bool& divides_by_zero{}) {{\n{}}}",
      operands, body);
  const std::string name = fmt::format("Program{:016x}", std::hash<std::string>()(function));

  const int width = pack_width(to.dtype);
  std::vector<View> all{to};
  all.insert(all.end(), inputs.begin(), inputs.end());
  Source source = instance("map.cuh", "map", name, width, type_list(all));
  source.definitions = fmt::format("struct {} {{\n{}\n}};\n", name, function);

  device::Constants values{};
  std::ranges::copy(constants, values.at);
  const device::Runs runs = walk.runs(width, layouts);
  tensors.insert(tensors.begin(), {value(runs), value(values), fault()});
  add_launch(recipe, std::move(source), by_packs(runs), std::move(tensors));
}

/// Builds a program without constants.
class Chain {
 public:
  explicit Chain(std::vector<View> inputs) : inputs_(std::move(inputs)) {}

  int then(Fn function, int a, int b = 0) {
    program_.instructions.push_back({function, {a, b}});
    return static_cast<int>(inputs_.size() + program_.instructions.size()) - 1;
  }

  void write(Recipe& recipe, const View& to) const { map(recipe, program_, inputs_, to); }

 private:
  std::vector<View> inputs_;
  op::Program program_;
};

std::vector<View> joined(std::vector<View> first, std::span<const View> rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// Joins the axes that follow on in both, and puts them in the order of `to`.
void merge_axes(View& from, View& to) {
  Shape shape;
  Strides sources;
  Strides targets;
  const Walk walk = Walk::like(to);
  for (const int axis : walk.order()) {
    const int64_t length = to.shape[axis];
    if (length == 1) continue;
    if (!shape.empty() && sources.back() == length * from.strides[axis] &&
        targets.back() == length * to.strides[axis]) {
      shape.back() *= length;
      sources.back() = from.strides[axis];
      targets.back() = to.strides[axis];
    } else {
      shape.push_back(length);
      sources.push_back(from.strides[axis]);
      targets.push_back(to.strides[axis]);
    }
  }
  from = {from.address, from.dtype, shape, std::move(sources)};
  to = {to.address, to.dtype, shape, std::move(targets)};
}

/// `from` has neighbours along `across`, and `to` along `down`.
void transpose(Recipe& recipe, const View& from, int across, const View& to, int down) {
  const Walk matrices = Walk::like(to).without({across, down});
  const device::Extent extent{to.shape[down], to.shape[across]};
  const int64_t in_row = ceil_div(extent.length, device::kTransposeTile);
  const int64_t in_matrix = ceil_div(extent.rows, device::kTransposeTile) * in_row;
  add_launch(
      recipe, instance("map.cuh", "transpose", from.dtype, to.dtype),
      {matrices.count() * in_matrix, device::kTransposeTile},
      {value(extent), value(device::Tiles{in_matrix, divisor(in_matrix), in_row, divisor(in_row)}),
       rows(from, matrices, down), rows(to, matrices, across)});
}

}  // namespace

bool fits_one_kernel(const op::Program& program, size_t inputs) {
  return inputs <= kMostInputs && program.constants.size() <= device::Constants::kMost;
}

void map(Recipe& recipe, const op::Program& program, std::span<const View> inputs, const View& to) {
  require(fits_one_kernel(program, inputs.size()),
          "a CUDA kernel takes at most {} inputs and {} constants", kMostInputs,
          device::Constants::kMost);
  std::string body;
  int count = 0;
  const auto define = [&](std::string_view formula) {
    body += fmt::format("  const f32 v{} = {};\n", count++, formula);
  };
  for (size_t i = 0; i < inputs.size(); ++i) define(fmt::format("convert<f32>(x{})", i));
  for (size_t i = 0; i < program.constants.size(); ++i) define(fmt::format("constants.at[{}]", i));
  for (const auto& [function, operands] : program.instructions) {
    const ScalarFunction& row = scalar_function(function);
    define(fmt::format("fn::{}(v{})", row.name,
                       fmt::join(std::span(operands).first(row.arity), ", v")));
  }
  launch_map(recipe, body + fmt::format("  return v{};\n", count - 1), program.constants, inputs,
             to);
}

void elementwise(Recipe& recipe, const op::Elementwise& settings, std::span<const View> inputs,
                 const View& to) {
  const auto [function, compute] = settings;
  if (function == Fn::Copy && (compute == to.dtype || compute == inputs[0].dtype)) {
    return copy(recipe, inputs[0], to);
  }
  // 16-bit arithmetic rounds its result, and not its operands.
  const ScalarFunction& row = scalar_function(function);
  const bool widens =
      is_floating(compute) && function != Fn::Copy && row.result != ScalarFunction::Result::Bool;
  const DType wide = wide_type(compute);
  std::string body;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType through = function == Fn::Where && i == 0 ? DType::Bool : widens ? wide : compute;
    body += fmt::format("  const {0} v{1} = convert<{0}>(convert<{2}>(x{1}));\n", wide, i, through);
  }
  if (!is_floating(compute) && (function == Fn::FloorDivide || function == Fn::Remainder)) {
    body += "  divides_by_zero = v1 == 0;\n";
  }
  body +=
      fmt::format("  return fn::{}(v{});\n", row.name, fmt::join(all_axes(inputs.size()), ", v"));
  launch_map(recipe, body, {}, inputs, to);
}

void copy(Recipe& recipe, const View& from, const View& to) {
  View source = from.broadcast_to(to.shape);
  View target = to;
  std::tie(source.dtype, target.dtype) = moved_types(from.dtype, to.dtype);
  merge_axes(source, target);
  const int across = Walk::like(source).innermost();
  const int down = Walk::like(target).innermost();
  if (across != down && source.strides[across] == 1 && target.strides[down] == 1 &&
      std::min(target.shape[across], target.shape[down]) >= kShortestTransposed) {
    return transpose(recipe, source, across, target, down);
  }
  launch_map(recipe, "  return x0;\n", {}, {&source, 1}, target);
}

Launch copy_many(const Target& target, int64_t count, int64_t most_bytes) {
  // Each copy gets as many blocks as the longest, so more would mostly be idle.
  constexpr int64_t kMostSplits = 32;
  constexpr int64_t kBytesPerBlock = 16 << 10;
  require(count > 0, "copy_many: there is nothing to copy");
  Recipe recipe{target};
  add_launch(recipe, instance("map.cuh", "copy_many", DType::U8),
             {.blocks = count, .splits = std::clamp(most_bytes / kBytesPerBlock, {1}, kMostSplits)},
             {pointer({Address::Base::Input}), pointer({Address::Base::Output})});
  return recipe.launches[0];
}

void fill(Recipe& recipe, double number, const View& to) {
  uint64_t bits = 0;
  convert(&number, DType::F64, &bits, to.dtype, 1);
  const Walk walk = Walk::like(to);
  const int width = pack_width(to.dtype);
  const device::Runs runs = walk.runs(width, {to.strides});
  add_launch(recipe, instance("map.cuh", "fill", width, moved_types(to.dtype, to.dtype).first),
             by_packs(runs), {value(runs), value(bits), strided(to, walk)});
}

void accumulate(Recipe& recipe, const View& from, const View& total) {
  Chain chain({total, from});
  chain.then(Fn::Add, 0, 1);
  chain.write(recipe, total);
}

void matmul_epilogue(Recipe& recipe, const op::FusedMatmul& fused, const View& product,
                     std::span<const View> rest, const View& to) {
  // The inputs are each half of the product and its bias, and then the residual.
  const int64_t columns = to.shape.back();
  std::vector<View> inputs;
  for (int half = 0; half < (fused.gated ? 2 : 1); ++half) {
    inputs.push_back(product.slice(-1, half * columns, (half + 1) * columns));
    if (fused.bias) inputs.push_back(rest[0].slice(-1, half * columns, (half + 1) * columns));
  }
  const int residual = static_cast<int>(inputs.size());
  Chain chain(joined(std::move(inputs), rest.last(fused.residual ? 1 : 0)));
  const auto biased = [&](int half) {
    return fused.bias ? chain.then(Fn::Add, 2 * half, 2 * half + 1) : half;
  };
  int y = chain.then(fused.activation, biased(fused.gated ? 1 : 0));
  if (fused.gated) y = chain.then(Fn::Multiply, biased(0), y);
  if (fused.residual) chain.then(Fn::Add, y, residual);
  chain.write(recipe, to);
}

void conv_epilogue(Recipe& recipe, const op::FusedConv& fused, const View& product,
                   std::span<const View> rest, const View& to) {
  Chain chain(joined({product}, rest));
  int y = 0;
  for (int operand = 1; operand <= std::ssize(rest); ++operand) {
    y = chain.then(fused.gain && operand == 1 ? Fn::Multiply : Fn::Add, y, operand);
  }
  chain.then(fused.activation, y);
  chain.write(recipe, to);
}

void scale_and_shift(Recipe& recipe, const View& x, const View& scale, const View& shift,
                     Fn activation, const View& to) {
  conv_epilogue(recipe, {.gain = true, .bias = true, .activation = activation}, x,
                std::array{scale, shift}, to);
}

}  // namespace sfumato::cuda
