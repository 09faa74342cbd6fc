#pragma once

#include <variant>

#include "sfumato/backend/cuda/kernels/launch.h"
#include "sfumato/ops/convolution.h"

// What the GPU is asked to do for one node, as plain data. Making it calls no driver.

namespace sfumato::cuda {

/// out = a b + bias + addend by cuBLASLt, summed in F32. Each is [batch, rows, columns]. In `a` and
/// `b`, which have one type, the rows or the columns are contiguous; in the others the columns.
struct Gemm {
  View a;
  View b;
  View out;
  std::optional<View> bias;    ///< [columns], in the type of `out`.
  std::optional<View> addend;  ///< In the type of `out`, which it may be.
  View workspace;
};

/// A graph of operations that cuDNN runs as one.
struct DnnGraph {
  struct Value {
    DType dtype = DType::F32;
    Shape shape;
    Strides strides;
    std::optional<Address> address;  ///< With neither this nor a constant, it is never stored.
    std::optional<float> constant;
  };

  struct Operation {
    enum class Kind : uint8_t {
      Conv,                ///< x, weight, y
      ConvInputGradient,   ///< The same three, of which x is written.
      ConvWeightGradient,  ///< The same three, of which the weight is written.
      Attention,           ///< query, key, value, scale, output, log of the sum
      Matmul,              ///< This and the rest: the operands, then the result.
      Multiply,
      Subtract,
      Exp,
      Identity,
      Sum,
      Reshape,
    };

    Kind kind;
    std::vector<int> values;
  };

  /// Both give the new value's number.
  int add(Value value);
  int add(const View& view) { return add({view.dtype, view.shape, view.strides, view.address}); }

  std::vector<Value> values;
  std::vector<Operation> operations;
  std::optional<ConvOptions> convolution;
  View workspace;
};

using Call = std::variant<Launch, Gemm, DnnGraph>;
using Calls = std::vector<Call>;

/// Brings an input, its input 0, into another form, its output 0.
struct Preparation {
  std::string format;  ///< As a Conversion's.
  int64_t bytes = 0;
  Calls calls;
};

struct Routine {
  std::string name;
  std::vector<std::optional<Preparation>> preparations;  ///< By input.
  std::vector<Strides> output_strides;
  int64_t workspace_bytes = 0;
  Calls calls;
  Calls otherwise;  ///< If there are any, they stand in when a library refuses one of `calls`.
};

/// Libraries index with 32 bits in places, so larger tensors are given to them in parts.
constexpr int64_t kMostLibraryElements = (int64_t{1} << 31) - 1;

/// Some of cuBLASLt's kernels put the batch on an axis of the grid, which ends at 65,535.
constexpr int64_t kMostMatrices = int64_t{1} << 15;

/// The last two axes exchanged.
View transposed(View view);

/// The largest power of two, up to 16, that divides the address in every run.
int64_t alignment_of(const Address& address);

/// Puts together the routine of one node.
class RoutineBuilder {
 public:
  RoutineBuilder(const Target& target, const Node& node, std::span<const Strides> input_strides);

  /// An input as it lies.
  View input(int index) const;

  /// An input in this type and layout, into which it is converted unless it has them.
  View input(int index, DType dtype, const Strides& strides);

  /// An input in this type. It keeps its layout if that `suits`, and else gets `otherwise`.
  View input(int index, DType dtype, bool (*suits)(const View&), const Strides& otherwise);

  View output(int index, const Strides& strides);

  /// Where a library that can only write `dtype` puts a result. `finish` converts it if need be.
  View output(int index, DType dtype, const Strides& strides);

  /// Our own kernels, and the workspace, are added to this.
  Recipe& recipe() { return recipe_; }

  View library_workspace(int64_t bytes) { return recipe_.scratch({DType::U8, {bytes}}); }

  /// In as many parts as its size takes.
  void add(const Gemm& gemm);
  void add(DnnGraph graph);

  Routine finish(std::string name) &&;

 private:
  void flush();

  const Node& node_;
  std::span<const Strides> input_strides_;
  Recipe recipe_;
  Routine routine_;
  std::vector<std::pair<View, View>> last_copies_;
};

}  // namespace sfumato::cuda
