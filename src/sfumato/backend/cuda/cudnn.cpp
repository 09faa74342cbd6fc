// cuDNN through its backend API, where all is a descriptor: it is made, given attributes and
// finalised. That needs none of the frontend's headers.

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "sfumato/backend/cuda/libraries.h"
#include "sfumato/core/version.h"

namespace sfumato::cuda {
namespace {

using Kind = DnnGraph::Operation::Kind;

/// Each is built and timed, which for one that is compiled on the spot takes about a second.
constexpr size_t kConvolutionCandidates = 4;
constexpr size_t kAttentionCandidates = 1;

class Descriptor {
 public:
  Descriptor(const Api& functions, int type) : api_(&functions) {
    Handle handle = nullptr;
    functions.check_cudnn(functions.cudnnBackendCreateDescriptor(type, &handle));
    handle_ = {handle, functions.cudnnBackendDestroyDescriptor};
  }

  Handle get() const { return handle_.get(); }

  template <class T>
  Descriptor& set_all(int attribute, int type, const std::vector<T>& values) {
    api_->check_cudnn(
        api_->cudnnBackendSetAttribute(get(), attribute, type, std::ssize(values), values.data()));
    return *this;
  }

  template <class T>
  Descriptor& set(int attribute, int type, T value) {
    api_->check_cudnn(api_->cudnnBackendSetAttribute(get(), attribute, type, 1, &value));
    return *this;
  }

  /// cuDNN may keep a pointer to `other`, so this keeps it alive.
  Descriptor& set(int attribute, const std::vector<Descriptor>& others) {
    std::vector<Handle> handles;
    for (const Descriptor& other : others) handles.push_back(held_.emplace_back(other).get());
    return set_all(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
  }

  Descriptor& finalise() {
    api_->check_cudnn(api_->cudnnBackendFinalize(get()));
    return *this;
  }

  /// Fills as many of `values` as it has, and drops the rest.
  template <class T>
  std::vector<T> read(int attribute, int type, std::vector<T> values) const {
    int64_t count = 0;
    api_->check_cudnn(api_->cudnnBackendGetAttribute(get(), attribute, type, std::ssize(values),
                                                     &count, values.data()));
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }

  std::vector<char> text(int attribute) const {
    int64_t count = 0;
    api_->check_cudnn(
        api_->cudnnBackendGetAttribute(get(), attribute, CUDNN_TYPE_CHAR, 0, &count, nullptr));
    return read(attribute, CUDNN_TYPE_CHAR, std::vector<char>(count));
  }

  /// An attribute that is up to `most` descriptors of `type`, which the caller has to supply.
  std::vector<Descriptor> children(int attribute, int type, size_t most) const {
    std::vector<Descriptor> made;
    std::vector<Handle> handles;
    while (made.size() < most) {
      made.emplace_back(*api_, type).held_.push_back(*this);
      handles.push_back(made.back().get());
    }
    const auto count = std::ssize(read(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles));
    made.erase(made.begin() + count, made.end());
    return made;
  }

 private:
  const Api* api_;
  std::vector<Descriptor> held_;
  std::shared_ptr<void> handle_;  // Last, so that it goes before what it refers to.
};

int data_type(DType dtype) {
  if (dtype == DType::F32) return CUDNN_DATA_FLOAT;
  return dtype == DType::F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

int64_t identifier(size_t value) { return static_cast<int64_t>(value) + 1; }

Descriptor tensor_of(const Api& functions, const DnnGraph& graph, size_t index) {
  const auto& [dtype, shape, strides, address, constant] = graph.values[index];
  return Descriptor(functions, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, identifier(index))
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(dtype))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
           alignment_of(address.value_or(Address{})))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, !address && !constant)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, constant.has_value())
      .finalise();
}

/// Makes the descriptors of a graph's operations.
class Operations {
 public:
  Operations(const Api& functions, const DnnGraph& graph) : api_(functions), graph_(graph) {
    for (size_t i = 0; i < graph.values.size(); ++i) tensors_.push_back(tensor_of(api_, graph, i));
  }

  Descriptor of(const DnnGraph::Operation& operation) {
    values_ = operation.values;
    switch (operation.kind) {
      case Kind::Conv:
        return convolution(
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
      case Kind::ConvInputGradient:
        return convolution(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
      case Kind::ConvWeightGradient:
        return convolution(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
      case Kind::Attention:
        return on_values(
            CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
            {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
             CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
             CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC});
      case Kind::Matmul:
        return on_values(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                         {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
                          CUDNN_ATTR_OPERATION_MATMUL_CDESC})
            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                 {in_f32(CUDNN_BACKEND_MATMUL_DESCRIPTOR, CUDNN_ATTR_MATMUL_COMP_TYPE).finalise()});
      case Kind::Multiply:
        return pointwise(CUDNN_POINTWISE_MUL);
      case Kind::Subtract:
        return pointwise(CUDNN_POINTWISE_SUB);
      case Kind::Exp:
        return pointwise(CUDNN_POINTWISE_EXP);
      case Kind::Identity:
        return pointwise(CUDNN_POINTWISE_IDENTITY);
      case Kind::Sum:
        return on_values(
                   CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                   {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_YDESC})
            .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                 {in_f32(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_ATTR_REDUCTION_COMP_TYPE)
                      .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
                           CUDNN_REDUCE_TENSOR_ADD)
                      .finalise()});
      case Kind::Reshape:
        break;
    }
    return on_values(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                     {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, CUDNN_ATTR_OPERATION_RESHAPE_YDESC});
  }

 private:
  /// With an attribute for each of the current operation's values.
  Descriptor on_values(int type, const std::vector<int>& attributes) const {
    Descriptor operation(api_, type);
    for (size_t i = 0; i < values_.size(); ++i)
      operation.set(attributes[i], {tensors_[values_[i]]});
    return operation;
  }

  Descriptor in_f32(int type, int attribute) const {
    return Descriptor(api_, type).set(attribute, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  }

  Descriptor pointwise(int mode) const {
    std::vector attributes{CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                           CUDNN_ATTR_OPERATION_POINTWISE_YDESC};
    if (values_.size() == 3) {
      attributes.insert(attributes.begin() + 1, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    }
    return on_values(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
             {in_f32(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_ATTR_POINTWISE_MATH_PREC)
                  .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                  .finalise()});
  }

  Descriptor convolution(int type, const std::vector<int>& tensors, int settings, int alpha,
                         int beta) const {
    const ConvOptions& options = graph_.convolution.value();  // cuDNN infers the groups.
    return on_values(type, tensors)
        .set(alpha, CUDNN_TYPE_FLOAT, 1.0F)
        .set(beta, CUDNN_TYPE_FLOAT, 0.0F)
        .set(settings,
             {in_f32(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)
                  .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                       CUDNN_CROSS_CORRELATION)
                  .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64,
                       int64_t{std::ssize(options.stride)})
                  .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, options.padding)
                  .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64,
                           options.padding_after)
                  .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, options.dilation)
                  .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, options.stride)
                  .finalise()});
  }

  const Api& api_;
  const DnnGraph& graph_;
  std::vector<Descriptor> tensors_;
  std::vector<int> values_;
};

std::string key_of(const DnnGraph& graph) {
  std::string key =
      fmt::format("graph {} of {}, workspace={} {}", static_cast<int>(graph.operations[0].kind),
                  graph.operations.size(), graph.workspace.shape[0],
                  graph.convolution ? graph.convolution->describe() : "attention");
  for (const auto& [dtype, shape, strides, address, constant] : graph.values) {
    key += fmt::format(" {}{}{}{}", dtype, shape, strides, constant ? "c" : "");
    if (address) key += fmt::format("@{}", alignment_of(*address));
  }
  return key;
}

/// Finds the execution plans for a graph: for the GPU behind a handle, or else for `properties`.
class PlanSearch {
 public:
  PlanSearch(const Api& functions, const DnnGraph& graph, Handle handle,
             std::optional<Descriptor> properties)
      : api_(functions), graph_(graph), handle_(handle), properties_(std::move(properties)) {}

  /// The likeliest first. Throws NoEngine.
  std::vector<Descriptor> run() {
    try {
      const Descriptor operations = operation_graph();
      // An engine that adds up with atomics serves only if no other does.
      for (const bool must_repeat : {true, false}) {
        for (const int mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
          add_plans(operations, mode, must_repeat && graph_.convolution);
          if (!plans_.empty()) return std::move(plans_);
        }
      }
    } catch (const Error& error) {
      reason_ = error.what();
    }
    throw NoEngine(fmt::format("cuDNN has no engine for {}: {}", key_of(graph_), reason_));
  }

 private:
  Descriptor operation_graph() const {
    Operations operations(api_, graph_);
    std::vector<Descriptor> all;
    all.reserve(graph_.operations.size());
    for (const auto& each : graph_.operations) all.push_back(operations.of(each).finalise());
    Descriptor whole(api_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (!properties_) whole.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    return whole.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, all).finalise();
  }

  void add_plans(const Descriptor& operations, int mode, bool must_repeat) {
    constexpr size_t kMostConfigurations = 64;
    Descriptor advice(api_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    if (properties_) advice.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*properties_});
    std::vector<Descriptor> configurations;
    attempt([&] {
      configurations = advice.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {operations})
                           .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                           .finalise()
                           .children(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigurations);
    });
    for (const Descriptor& configuration : configurations) {
      if (plans_.size() == (graph_.convolution ? kConvolutionCandidates : kAttentionCandidates))
        break;
      attempt([&] {
        if (suits(configuration, must_repeat)) plans_.push_back(plan_of(configuration));
      });
    }
  }

  /// Refusals are cuDNN's usual answer, and only the first is worth telling.
  void attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (!std::exchange(has_reason_, true)) reason_ = error.what();
    }
  }

  bool suits(const Descriptor& configuration, bool must_repeat) const {
    constexpr size_t kMostNotes = 32;
    const Descriptor engine =
        configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    const std::vector<int> notes = engine.read(
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::vector<int>(kMostNotes));
    const auto has = [&](int note) { return std::ranges::count(notes, note) > 0; };
    if (!graph_.convolution) return true;
    // In F32 a tensor core would keep only ten bits of each operand.
    return !(has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && graph_.values[0].dtype == DType::F32) &&
           !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
           !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
           !(has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && must_repeat);
  }

  Descriptor plan_of(const Descriptor& configuration) const {
    // Attention's plans load code into a driver, so with none the configuration must stand for one.
    if (properties_ && !graph_.convolution) {
      return within_workspace(configuration, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    }
    Descriptor plan(api_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (properties_) {
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*properties_});
    } else {
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    }
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration}).finalise();
    return within_workspace(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  }

  Descriptor within_workspace(const Descriptor& plan, int attribute) const {
    const int64_t bytes = plan.read<int64_t>(attribute, CUDNN_TYPE_INT64, {0}).at(0);
    require(bytes <= graph_.workspace.shape[0], "an engine wants a workspace of {} bytes", bytes);
    return plan;
  }

  const Api& api_;
  const DnnGraph& graph_;
  Handle handle_;
  std::optional<Descriptor> properties_;
  std::vector<Descriptor> plans_;
  std::string reason_ = "it proposes none";
  bool has_reason_ = false;
};

void execute(Gpu& gpu, const DnnGraph& graph, const Descriptor& plan, const Arguments& arguments) {
  std::vector<int64_t> identifiers;
  std::vector<const void*> pointers;
  for (size_t i = 0; i < graph.values.size(); ++i) {
    const DnnGraph::Value& value = graph.values[i];
    if (value.address) pointers.push_back(locate(*value.address, arguments));
    if (value.constant) pointers.push_back(&*value.constant);
    if (value.address || value.constant) identifiers.push_back(identifier(i));
  }
  Descriptor pack(api(), CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, identifiers)
      .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
           locate(graph.workspace.address, arguments))
      .finalise();
  api().check_cudnn(api().cudnnBackendExecute(gpu.cudnn(), plan.get(), pack.get()));
}

/// A plan's JSON holds its graph, its engine and any code that was compiled for it. So one that is
/// kept is run unseen, and its key tells apart all graphs that differ in more than their constants.
std::string plan_key(const Gpu& gpu, const DnnGraph& graph) {
  std::string key = fmt::format("plan of Sfumato {} on {}, tuned={}: {}", version(), gpu.identity(),
                                Gpu::tunes(), key_of(graph));
  for (const auto& [kind, values] : graph.operations) {
    key += fmt::format(" {}{}", static_cast<int>(kind), values);
  }
  return key;
}

/// Nothing if there is none, or if cuDNN does not take it back and run it.
std::optional<Descriptor> kept_plan(Gpu& gpu, const DnnGraph& graph, const Arguments& arguments) {
  const std::optional<std::string> json = gpu.cache().find(plan_key(gpu, graph));
  if (!json) return std::nullopt;
  try {
    Descriptor plan(api(), CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set_all(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                 std::vector(json->begin(), json->end()))
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, gpu.cudnn())
        .finalise();
    execute(gpu, graph, plan, arguments);
    return plan;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Descriptor new_plan(Gpu& gpu, const DnnGraph& graph, const Arguments& arguments) {
  const std::vector<Descriptor> plans = PlanSearch(api(), graph, gpu.cudnn(), {}).run();
  const size_t best = gpu.fastest(key_of(graph), plans.size(),
                                  [&](size_t way) { execute(gpu, graph, plans[way], arguments); });
  try {
    const std::vector<char> json = plans[best].text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
    gpu.cache().store(plan_key(gpu, graph), {json.data(), json.size()});
  } catch (const Error&) {
    // Not every engine has a JSON form. Its plan is built again, and `fastest` keeps the choice.
  }
  return plans[best];
}

}  // namespace

ReadyCall make_ready(Gpu& gpu, const DnnGraph& graph, const Arguments& arguments) {
  const std::optional<Descriptor> kept = kept_plan(gpu, graph, arguments);
  return [&gpu, graph, plan = kept ? *kept : new_plan(gpu, graph, arguments)](const Arguments& on) {
    execute(gpu, graph, plan, on);
  };
}

size_t count_engines(const Api& functions, const DnnGraph& graph, const std::string& properties) {
  Descriptor device(functions, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  device
      .set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
               std::vector(properties.begin(), properties.end()))
      .finalise();
  return PlanSearch(functions, graph, nullptr, device).run().size();
}

}  // namespace sfumato::cuda
