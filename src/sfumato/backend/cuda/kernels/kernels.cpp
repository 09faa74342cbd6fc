// Which pieces make each op, and how its results are laid out.

#include <algorithm>
#include <map>

#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

/// The elements that a view holds, without its repeats.
int64_t stored_count(const View& view) {
  int64_t count = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] != 0) count *= view.shape[axis];
  }
  return count;
}

/// A node on its way to a recipe. Its results are row-major unless `lay_out_like` is called.
struct Call {
  Call(const Target& target, const Node& node, std::span<const Strides> strides)
      : attributes(node.attributes), recipe{target, std::string(node.op->name)} {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      in.push_back(View::input(i, node.inputs[i].type(), strides[i]));
    }
    for (int i = 0; i < std::ssize(node.types); ++i) {
      out.push_back(View::output(i, node.types[i], row_major(node.types[i].shape)));
    }
  }

  /// Gives the first result the order of axes that `model` has, and returns it.
  const View& lay_out_like(const View& model) {
    out[0].strides = dense_strides(out[0].shape, Walk::like(model).order());
    return out[0];
  }

  const View& largest_input() const { return *std::ranges::max_element(in, {}, stored_count); }
  const View& lay_out_broadcast() {
    return lay_out_like(largest_input().broadcast_to(out[0].shape));
  }

  /// The second input, a vector of indices, along an axis of the first.
  View index_vector(int axis) const { return along_axis(in[1], axis, in[0].shape.size()); }

  bool is_layer_norm() const { return in[0].shape.size() == 2 && as<op::GroupNorm>().groups == 1; }

  template <class Settings>
  const Settings& as() const {
    return attributes.as<Settings>();
  }

  const Attributes& attributes;
  Recipe recipe;
  std::vector<View> in;
  std::vector<View> out;
};

void reshape(Call& call) {
  const View& x = call.in[0];
  copy(call.recipe, x, {call.out[0].address, call.out[0].dtype, x.shape, row_major(x.shape)});
}

void concat(Call& call) {
  const int axis = call.as<op::Along>().axis;
  const View& whole = call.lay_out_like(call.largest_input());
  int64_t start = 0;
  for (const View& part : call.in) {
    copy(call.recipe, part, whole.slice(axis, start, start + part.shape[axis]));
    start += part.shape[axis];
  }
}

void norm(Call& call) {
  const auto& settings = call.as<op::GroupNorm>();
  if (call.is_layer_norm()) {
    call.recipe.name = "layer_norm";
    return layer_norm(call.recipe, settings.epsilon, call.in, call.out[0]);
  }
  group_norm(call.recipe, settings, call.in[0], call.in[1], call.in[2], Fn::Copy,
             call.lay_out_like(call.in[0]));
}

void norm_gradient(Call& call) {
  const auto& settings = call.as<op::GroupNorm>();
  if (call.is_layer_norm()) {
    call.recipe.name = "layer_norm_gradient";
    return layer_norm_gradient(call.recipe, settings.epsilon, call.in, call.out);
  }
  call.lay_out_like(call.in[0]);
  group_norm_gradient(call.recipe, settings, call.in, call.out);
}

bool always(const Node&) { return true; }

/// For kernels that compute in F32 alone. The decomposition serves the other cases.
bool if_within_f32(const Node& node) {
  const auto suits = [](const TensorType& type) {
    return type.dtype != DType::F64 && type.bytes() > 0;
  };
  return std::ranges::all_of(types_of(node.inputs), suits);
}

bool if_it_fits(const Node& node) {
  return fits_one_kernel(node.attributes.as<op::Program>(), node.inputs.size());
}

struct Rule {
  bool (*applies)(const Node&);
  void (*make)(Call&);
};

// clang-format off
const std::map<const Op*, Rule>& rules() {
  static const std::map<const Op*, Rule> table{
    {&op::reshape, {always, reshape}},
    {&op::concat, {always, concat}},
    {&op::scalar, {always, [](Call& c) { fill(c.recipe, c.as<op::Scalar>().value, c.out[0]); }}},
    {&op::elementwise, {always, [](Call& c) {
      elementwise(c.recipe, c.as<op::Elementwise>(), c.in, c.lay_out_broadcast());
    }}},
    {&op::program, {if_it_fits, [](Call& c) {
      map(c.recipe, c.as<op::Program>(), c.in, c.in.empty() ? c.out[0] : c.lay_out_broadcast());
    }}},
    {&op::sum, {always, [](Call& c) {
      reduce(c.recipe, Fn::Add, c.in[0], c.as<op::Reduce>().axes, c.lay_out_like(c.in[0]));
    }}},
    {&op::max, {always, [](Call& c) {
      reduce(c.recipe, Fn::Maximum, c.in[0], c.as<op::Reduce>().axes, c.lay_out_like(c.in[0]));
    }}},
    {&op::cumsum, {always, [](Call& c) {
      cumsum(c.recipe, c.in[0], c.as<op::Along>().axis, c.lay_out_like(c.in[0]));
    }}},
    {&op::softmax, {if_within_f32, [](Call& c) {
      softmax(c.recipe, c.as<op::Softmax>(), c.in[0], c.lay_out_like(c.in[0]));
    }}},
    {&op::group_norm, {if_within_f32, norm}},
    {&op::group_norm_gradient, {if_within_f32, norm_gradient}},
    {&op::group_norm_coefficients, {if_within_f32, [](Call& c) {
      group_norm_coefficients(c.recipe, c.as<op::GroupNorm>(), c.in, c.out);
    }}},
    {&op::batch_statistics, {if_within_f32, [](Call& c) {
      batch_statistics(c.recipe, c.in[0], c.out);
    }}},
    {&op::batch_norm_sums, {if_within_f32, [](Call& c) {
      batch_norm_sums(c.recipe, c.in, c.out);
    }}},
    {&op::take, {always, [](Call& c) {
      const int axis = c.as<op::Along>().axis;
      gather(c.recipe, c.in[0], axis, c.index_vector(axis), c.lay_out_like(c.in[0]));
    }}},
    {&op::index_add, {always, [](Call& c) {
      const int axis = c.as<op::IndexAdd>().axis;
      scatter(c.recipe, Fn::Add, c.in[0], axis, c.index_vector(axis), c.lay_out_like(c.in[0]));
    }}},
    {&op::gather, {always, [](Call& c) {
      gather(c.recipe, c.in[0], c.as<op::Along>().axis, c.in[1], c.lay_out_like(c.in[1]));
    }}},
    {&op::scatter, {always, [](Call& c) {
      const auto& settings = c.as<op::Scatter>();
      scatter(c.recipe, settings.combine, c.in[0], settings.axis, c.in[1], c.lay_out_like(c.in[0]));
    }}},
    {&op::argsort, {always, [](Call& c) {
      argsort(c.recipe, c.as<op::Sort>(), c.in[0], c.out[0]);
    }}},
    {&op::resize_nearest, {always, [](Call& c) {
      resize_nearest(c.recipe, c.in[0], c.lay_out_like(c.in[0]));
    }}},
    {&op::max_pool, {always, [](Call& c) {
      max_pool(c.recipe, c.as<PoolOptions>(), false, c.in[0], c.lay_out_like(c.in[0]));
    }}},
    {&op::max_pool_indices, {always, [](Call& c) {
      max_pool(c.recipe, c.as<PoolOptions>(), true, c.in[0], c.lay_out_like(c.in[0]));
    }}},
    {&op::random_uniform, {always, [](Call& c) {
      random_uniform(c.recipe, c.as<op::Random>().stream, c.in[0], c.out[0]);
    }}},
    {&op::dropout, {if_within_f32, [](Call& c) {
      dropout(c.recipe, c.as<op::Dropout>(), c.in[0], c.in[1], c.out[0]);
    }}},
  };
  return table;
}
// clang-format on

}  // namespace

bool has_kernel(const Node& node) {
  const auto rule = rules().find(node.op);
  return rule != rules().end() && rule->second.applies(node);
}

Recipe recipe_for(const Target& target, const Node& node, std::span<const Strides> input_strides) {
  Call call(target, node, input_strides);
  checked(node.op->name, node.inputs, [&] {
    require(has_kernel(node), "there is no CUDA kernel of our own for it");
    if (node.types[0].bytes() > 0) rules().at(node.op).make(call);
  });
  for (const View& result : call.out) call.recipe.output_strides.push_back(result.strides);
  return std::move(call.recipe);
}

}  // namespace sfumato::cuda
