#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "sfumato/core/scope.h"
#include "sfumato/core/variable.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/nn/adapter.h"

namespace sfumato {

using VariableMap = std::map<std::string, Variable>;

/// How a new weight is filled.
struct Init {
  enum class Kind : uint8_t { Constant, Uniform, Normal };

  static Init constant(double value) { return {Kind::Constant, value}; }
  static Init uniform(double bound) { return {Kind::Uniform, bound}; }
  static Init normal(double deviation) { return {Kind::Normal, deviation}; }

  Kind kind;
  double scale;
};

/// Where a model's constructor gets its weights, so that one constructor both loads and
/// initialises. `weights / "down_blocks" / 0` is the same source under a longer prefix.
class Weights {
 public:
  /// Frozen views of a weight file, in their stored types. `model` starts each module's path.
  static Weights load(const std::filesystem::path& file, std::string model = {});

  /// Frozen views of tensors from anywhere. Errors call them `origin`.
  static Weights from(const TensorMap& tensors, std::string origin, std::string model = {});

  /// Variables that the caller keeps, so that a model built from this computes with them.
  static Weights sharing(VariableMap variables, std::string origin);

  /// Trainable F32 weights, drawn from `seed` in the order in which they are asked for.
  static Weights initialise(uint64_t seed, std::string model = {});

  /// A new source of trainable F32 copies of these stored tensors. Until `read` they are NaN and
  /// take no memory, which is enough to plan with.
  Weights trainable() const;

  Weights operator/(std::string_view name) const;
  Weights operator/(int64_t index) const { return *this / std::to_string(index); }

  /// The same name gives the same variable. Throws if a loaded one is missing or has another shape.
  Variable get(std::string_view name, const Shape& shape, Init init) const;

  /// The same for what a model changes itself and no optimizer may, such as running statistics.
  Variable state(std::string_view name, const Shape& shape, Init init) const;

  /// Gives the variables of `trainable` their stored values. Does nothing for other sources.
  void read() const;

  /// For the constructor of the layer at this prefix, whose weight has `shape`.
  std::shared_ptr<AdapterSocket> socket(const Shape& shape,
                                        std::optional<ConvOptions> convolution = {}) const;

  /// Those of the layers that were built under this prefix, in the order of their names.
  std::vector<std::shared_ptr<AdapterSocket>> sockets() const;

  /// Blocks of rows [count, width] that follow the table of the Embedding at this prefix.
  std::shared_ptr<Variables> extra_rows() const;

  /// For a Scope: "unet.down_blocks.0".
  ModulePath path() const;

  /// Throws if a loaded tensor under this prefix was never asked for: the config that the model
  /// was built from then describes another model.
  void require_all_used() const;

  /// What `get` has handed out under this prefix, in the order of their names: to optimise...
  Variables variables() const;

  /// ...the same under their whole names...
  VariableMap named_variables() const;

  /// ...what `state` has handed out...
  VariableMap named_state() const;

  /// ...and the current values of both, to save.
  TensorMap tensors() const;

 private:
  struct Source;

  Weights(std::shared_ptr<Source> source, std::string prefix)
      : source_(std::move(source)), prefix_(std::move(prefix)) {}

  /// The weights and the state under this prefix.
  VariableMap given() const;

  std::shared_ptr<Source> source_;
  std::string prefix_;  ///< Empty, or ends in a dot.
};

}  // namespace sfumato
