// Attention by cuDNN's fused kernels where it has them, and else by products and our softmax over a
// run of queries at a time.

#include <algorithm>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/products.h"

namespace sfumato::cuda {
namespace {

using Kind = DnnGraph::Operation::Kind;

/// For the scores of one run of queries and what is made from them.
constexpr int64_t kScoreBytes = int64_t{64} << 20;

constexpr int64_t kFusedWorkspaceBytes = int64_t{16} << 20;

/// In 16-bit elements: tensor cores want rows that start at multiples of 16 bytes.
constexpr int64_t kRowMultiple = 8;

/// [batch, heads, length, size] with the heads of a token together, as projections have them.
Strides by_token(const Shape& shape) { return dense_strides(shape, {0, 2, 1, 3}); }

bool has_aligned_rows(const View& x) {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t stride = x.strides[axis];
    if (x.shape[axis] > 1 && (stride < x.shape[3] || stride % kRowMultiple != 0)) return false;
  }
  return x.strides[3] == 1;
}

/// The inputs of either op, in the forms that both routes take.
struct Operands {
  Operands(RoutineBuilder& builder, const ProductRequest& request)
      : settings(request.node.attributes.as<op::Attention>()),
        is_backward(request.node.op == &op::attention_gradient) {
    const Tensors& inputs = request.node.inputs;
    const auto operand = [&](int index) {
      const Strides dense = by_token(inputs[index].shape());
      View view = builder.input(index, request.operands, has_aligned_rows, dense);
      for (int axis = 0; axis < 3; ++axis) {  // cuDNN checks even the strides that it never uses.
        if (view.shape[axis] == 1) view.strides[axis] = dense[axis];
      }
      return view;
    };
    query = operand(0);
    key = operand(1);
    value = operand(2);
    if (settings.masked) mask = builder.input(static_cast<int>(inputs.size()) - 1);
    if (!is_backward) return;
    output = operand(3);
    log_sum = builder.input(4, DType::F32, row_major(inputs[4].shape()));
    output_gradient = operand(5);
  }

  /// [batch, heads, queries, keys]
  Shape scores() const { return {query.shape[0], query.shape[1], query.shape[2], key.shape[2]}; }

  op::Attention settings;
  bool is_backward;
  View query, key, value;
  std::optional<View> mask;
  View output, log_sum, output_gradient;  ///< Of the backward pass.
};

bool suits_cudnn(const Target& target, const Operands& in) {
  const bool is_hopper = target.architecture / 10 == 9;
  const int64_t largest_head = is_hopper || !in.is_backward ? 256 : 128;
  const auto fits = [&](const View& x) {
    return x.shape[3] % kRowMultiple == 0 && x.shape[3] <= largest_head && x.shape[2] > 1 &&
           extent(x.shape, x.strides) <= kMostLibraryElements;
  };
  return in.query.dtype != DType::F32 && !in.settings.causal && !in.mask && fits(in.query) &&
         fits(in.key) && fits(in.value);
}

View with_last_axis(View x) {
  x.shape.push_back(1);
  x.strides.push_back(1);
  return x;
}

int add_constant(DnnGraph& graph, double value) {
  return graph.add({DType::F32, {1, 1, 1, 1}, {1, 1, 1, 1}, {}, static_cast<float>(value)});
}

void fused_forward(RoutineBuilder& builder, const Operands& in, const TensorTypes& results) {
  const View output = builder.output(0, in.query.dtype, by_token(results[0].shape));
  const View log_sum = builder.output(1, row_major(results[1].shape));
  DnnGraph graph{.workspace = builder.library_workspace(kFusedWorkspaceBytes)};
  graph.operations = {{Kind::Attention,
                       {graph.add(in.query), graph.add(in.key), graph.add(in.value),
                        add_constant(graph, in.settings.scale), graph.add(output),
                        graph.add(with_last_axis(log_sum))}}};
  builder.add(std::move(graph));
}

/// cuDNN knows the backward pass by this pattern of operations, to the multiplication by one.
void fused_backward(RoutineBuilder& builder, const Operands& in, const TensorTypes& results) {
  const DType narrow = in.query.dtype;
  // Its engines keep one more copy of the queries' gradient, with rows padded to whole tiles.
  constexpr int64_t kTile = 128;
  const Shape& q = in.query.shape;
  const TensorType padded{DType::F32, {q[0], q[1], round_up(q[2], kTile), round_up(q[3], 64)}};
  DnnGraph graph{.workspace = builder.library_workspace(kFusedWorkspaceBytes + padded.bytes())};
  const auto unstored = [&](const Shape& shape) {
    return graph.add({DType::F32, shape, row_major(shape)});
  };
  const auto scratch = [&](const Shape& shape) {
    return graph.add(builder.recipe().scratch({DType::F32, shape}));
  };
  const auto result = [&](int index) {
    return graph.add(builder.output(index, narrow, by_token(results[index].shape)));
  };
  const auto apply = [&](Kind kind, std::vector<int> operands, int to) {
    operands.push_back(to);
    graph.operations.push_back({kind, std::move(operands)});
    return to;
  };
  const auto like_scores = [&](Kind kind, std::vector<int> operands) {
    return apply(kind, std::move(operands), unstored(in.scores()));
  };
  const auto turned = [&](int x, DType dtype) {
    const View view = transposed({{}, dtype, graph.values[x].shape, graph.values[x].strides});
    return apply(Kind::Reshape, {x}, graph.add({dtype, view.shape, view.strides}));
  };
  const int query = graph.add(in.query);
  const int keys = graph.add(transposed(in.key));
  const int dy = graph.add(in.output_gradient);
  const int scale = add_constant(graph, in.settings.scale);
  const View log_sum = with_last_axis(in.log_sum);

  int mean = apply(Kind::Multiply, {dy, graph.add(in.output)}, unstored(in.output.shape));
  mean = apply(Kind::Sum, {mean}, unstored(log_sum.shape));
  mean = apply(Kind::Multiply, {mean, add_constant(graph, 1)}, scratch(log_sum.shape));

  int weights = like_scores(Kind::Matmul, {query, keys});
  weights = like_scores(Kind::Multiply, {weights, scale});
  weights = like_scores(Kind::Subtract, {weights, graph.add(log_sum)});
  weights = like_scores(Kind::Exp, {weights});
  apply(Kind::Matmul, {turned(weights, narrow), dy}, result(2));

  int slopes = like_scores(Kind::Matmul, {dy, graph.add(transposed(in.value))});
  slopes = like_scores(Kind::Subtract, {slopes, mean});
  slopes = like_scores(Kind::Multiply, {slopes, weights});
  slopes = like_scores(Kind::Multiply, {slopes, scale});
  apply(Kind::Matmul, {turned(slopes, narrow), query}, result(1));
  const int total = apply(Kind::Matmul, {slopes, turned(keys, DType::F32)}, scratch(q));
  apply(Kind::Identity, {total}, result(0));
  builder.add(std::move(graph));
}

/// Takes one sample, and a run of its queries, at a time.
class InRuns {
 public:
  InRuns(RoutineBuilder& builder, const Operands& in)
      : builder_(builder),
        in_(in),
        workspace_(builder.library_workspace(gemm_workspace_bytes(builder.recipe().target))) {
    const Shape scores = in.scores();
    const int64_t keys = round_up(scores[3], kRowMultiple);
    const DType dtype = in.query.dtype;
    const int matrices = in.is_backward ? 2 : 1;
    const int64_t each = size_of(DType::F32) + (dtype == DType::F32 ? 0 : size_of(dtype));
    run_ = std::clamp<int64_t>(kScoreBytes / (matrices * each * scores[1] * keys), 1, scores[2]);
    const auto scratch = [&](DType type) {
      return builder.recipe().scratch({type, {scores[1], run_, keys}}).slice(2, 0, scores[3]);
    };
    for (int i = 0; i < matrices; ++i) {
      wide_.push_back(scratch(DType::F32));
      narrow_.push_back(dtype == DType::F32 ? wide_.back() : scratch(dtype));
    }
  }

  void forward(const TensorTypes& results) {
    const View output = builder_.output(0, by_token(results[0].shape));
    const View log_sum = builder_.output(1, row_major(results[1].shape));
    for (sample_ = 0; sample_ < output.shape[0]; ++sample_) {
      for (first_ = 0; first_ < output.shape[2]; first_ += run_) {
        attention_softmax(builder_.recipe(), scores(), used(narrow_[0]), rows(log_sum));
        multiply(used(narrow_[0]), sample(in_.value), rows(output));
      }
    }
  }

  void backward(const TensorTypes& results) {
    const auto result = [&](int i) { return builder_.output(i, by_token(results[i].shape)); };
    const auto total = [&](const View& x) {
      return builder_.recipe().scratch({DType::F32, sample(x).shape});
    };
    const View key_total = total(in_.key);
    const View value_total = total(in_.value);
    for (sample_ = 0; sample_ < in_.query.shape[0]; ++sample_) {
      for (first_ = 0; first_ < in_.query.shape[2]; first_ += run_) {
        const View dy = rows(in_.output_gradient);
        const View weights = used(narrow_[0]);
        const View slopes = used(narrow_[1]);
        multiply(dy, transposed(sample(in_.value)), used(wide_[1]));
        attention_softmax_gradient(
            builder_.recipe(), scores(),
            {rows(in_.log_sum), rows(in_.output), dy, used(wide_[1]), weights, slopes});
        multiply(slopes, sample(in_.key), rows(result(0)));
        multiply(transposed(slopes), rows(in_.query), key_total, first_ > 0);
        multiply(transposed(weights), dy, value_total, first_ > 0);
      }
      copy(builder_.recipe(), key_total, sample(result(1)));
      copy(builder_.recipe(), value_total, sample(result(2)));
    }
  }

 private:
  int64_t count() const { return std::min(run_, in_.query.shape[2] - first_); }
  View used(const View& scratch) const { return scratch.slice(1, 0, count()); }
  View rows(const View& x) const { return sample(x).slice(1, first_, first_ + count()); }

  View sample(const View& x) const {
    View one = x.slice(0, sample_, sample_ + 1);
    one.shape.erase(one.shape.begin());
    one.strides.erase(one.strides.begin());
    return one;
  }

  void multiply(const View& a, const View& b, const View& out, bool accumulate = false) {
    Gemm gemm{.a = a, .b = b, .out = out, .workspace = workspace_};
    if (accumulate) gemm.addend = out;
    builder_.add(gemm);
  }

  Scores scores() {
    multiply(rows(in_.query), transposed(sample(in_.key)), used(wide_[0]));
    Scores result{.products = used(wide_[0]),
                  .scale = in_.settings.scale,
                  .causal = in_.settings.causal,
                  .first_query = first_};
    if (in_.mask) result.mask = rows(in_.mask->broadcast_to(in_.scores()));
    return result;
  }

  RoutineBuilder& builder_;
  const Operands& in_;
  View workspace_;
  int64_t run_ = 0;
  std::vector<View> wide_;    ///< The products, and then the gradient of the weights.
  std::vector<View> narrow_;  ///< What follows from each, in the operands' type.
  int64_t sample_ = 0;
  int64_t first_ = 0;  ///< Query of the current run.
};

}  // namespace

Routine attention_routine(const ProductRequest& request) {
  const TensorTypes& results = request.node.types;
  RoutineBuilder builder(request.target, request.node, request.input_strides);
  const Operands in(builder, request);
  RoutineBuilder fused = builder;

  InRuns runs(builder, in);
  in.is_backward ? runs.backward(results) : runs.forward(results);
  Routine in_runs = std::move(builder).finish("attention in runs");
  if (!suits_cudnn(request.target, in)) return in_runs;

  (in.is_backward ? fused_backward : fused_forward)(fused, in, results);
  Routine routine = std::move(fused).finish("cudnn attention");
  routine.otherwise = std::move(in_runs.calls);
  routine.workspace_bytes = std::max(routine.workspace_bytes, in_runs.workspace_bytes);
  return routine;
}

}  // namespace sfumato::cuda
