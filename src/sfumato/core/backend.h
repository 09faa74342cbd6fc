#pragma once

#include <functional>
#include <span>
#include <string>

#include "sfumato/core/op.h"
#include "sfumato/core/precision.h"

namespace sfumato {

/// The addresses that a kernel runs on: the first element of each tensor.
struct Arguments {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* workspace = nullptr;

  template <class T = float>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  T* output(size_t index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

/// A copy of one input in the form that a kernel wants: another layout, type or packing.
/// For a frozen weight it is made once and shared by all plans; otherwise, before each run.
struct Conversion {
  /// Names the source's type and layout and the form: at one address, equal formats are the same.
  std::string format;
  int64_t bytes = 0;
  std::function<void(const std::byte* source, std::byte* target)> run;
};

/// A node made ready for given input layouts. `run` never allocates, compiles or synchronises, and
/// keeps no reference to the node. Outputs never overlap inputs, and are never all empty.
/// On a device, addresses are the device's, `run` only queues its work, and its first call may
/// compile and time what the later ones use.
struct Kernel {
  std::string name;
  std::string fallback;  ///< Why a slow kernel was chosen; empty if none was.
  std::vector<std::optional<Conversion>> conversions;  ///< By input; may be shorter than they are.
  std::vector<Strides> output_strides;                 ///< Without gaps; empty means row-major.
  int64_t workspace_bytes = 0;
  std::function<void(const Arguments&)> run;
  bool idle = false;  ///< It reads nothing, so deferred inputs need not be made.
};

/// A source of kernels. Eager mode and plans both call it, so they cannot disagree.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Tells back ends, and settings that change their kernels, apart in caches.
  virtual std::string name() const = 0;

  /// Whether `prepare` takes this node. If not, the op's decomposition is used.
  /// Views need no kernel, except for a reshape that has to copy.
  virtual bool supports(const Node& node) const = 0;

  virtual Kernel prepare(const Node& node, std::span<const Strides> input_strides) const = 0;

  /// The arithmetic of its products; never Auto.
  virtual Precision precision() const { return Precision::F32; }

  /// The back end of the same device for `precision`, as near as it has one.
  virtual const Backend& with_precision(Precision /*precision*/) const { return *this; }

  /// Where its kernels run; null for the host. Inputs that are elsewhere are copied there.
  virtual Device* device() const { return nullptr; }

  /// The last word on a graph that is about to be lowered. The outputs keep their types.
  virtual Tensors refine(const Tensors& outputs) const { return outputs; }
};

/// `backend.prepare`, with a conversion entry for every input and strides for every output.
Kernel prepare_kernel(const Backend& backend, const Node& node,
                      std::span<const Strides> input_strides);

/// The tuned CPU's. backend/ defines it.
const Backend& default_backend();

/// From now on all threads use `backend`, in place of the default, outside any BackendScope.
void use_backend(const Backend& backend);

/// While it lives, eager ops and new plans on this thread use `backend`.
class BackendScope {
 public:
  explicit BackendScope(const Backend& backend);
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;
  ~BackendScope();

  static const Backend& current();

 private:
  const Backend* outer_;
};

}  // namespace sfumato
