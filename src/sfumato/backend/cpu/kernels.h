#pragma once

#include "sfumato/core/backend.h"

namespace sfumato::cpu {

using InputStrides = std::span<const Strides>;

/// A family of tuned kernels. It is only asked about nodes whose results are not empty.
struct KernelFamily {
  bool (*accepts)(const Node&);
  Kernel (*prepare)(const Node&, InputStrides);

  /// For a family that has products in Int16 or Int8. It may still answer with a wider kernel.
  Kernel (*prepare_in)(const Node&, InputStrides, Precision) = nullptr;
};

template <auto kPrepareIn>
Kernel prepare_in_f32(const Node& node, InputStrides strides) {
  return kPrepareIn(node, strides, Precision::F32);
}

/// "gemm", "gemm int16" and so on.
inline std::string kernel_name(std::string_view name, Precision precision) {
  return precision == Precision::F32 ? std::string(name) : fmt::format("{} {}", name, precision);
}

extern const KernelFamily kElementwise;
extern const KernelFamily kExactElementwise;
extern const KernelFamily kMovement;
extern const KernelFamily kLanes;
extern const KernelFamily kRandom;
extern const KernelFamily kReduction;
extern const KernelFamily kSoftmax;
extern const KernelFamily kMatmul;
extern const KernelFamily kDepthwise;
extern const KernelFamily kDirectConv;
extern const KernelFamily kWeightGradient;
extern const KernelFamily kWinograd;
extern const KernelFamily kConvAsMatmul;
extern const KernelFamily kOneDnnConv;
extern const KernelFamily kAttention;
extern const KernelFamily kLayerNorm;
extern const KernelFamily kGroupNorm;
extern const KernelFamily kBatchNorm;
extern const KernelFamily kMaxPool;

/// Whether the first input and the results are F32, the other inputs are of a weight's types, and
/// no input is empty.
bool is_f32_arithmetic(const Node& node);

/// An elementwise result is stored like the first input that is as large, which keeps images
/// channels-last.
Axes elementwise_order(const Node& node, InputStrides strides);

/// The kernel that calls `body.run` with the workspace that `body.workspace` laid out.
template <class Body>
Kernel kernel_of(std::string name, Body body) {
  const int64_t bytes = body.workspace.bytes();
  return {.name = std::move(name),
          .workspace_bytes = bytes,
          .run = [body = std::move(body)](const Arguments& arguments) { body.run(arguments); }};
}

}  // namespace sfumato::cpu
