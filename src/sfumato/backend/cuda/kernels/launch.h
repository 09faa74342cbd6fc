#pragma once

#include <array>
#include <compare>
#include <optional>
#include <span>
#include <string>

#include "sfumato/core/backend.h"

// Launches of our own CUDA kernels, as plain data. Making them calls no driver.

namespace sfumato::cuda {

/// What the choice of kernels and of their grids depends on.
struct Target {
  int architecture = 90;  ///< sm_90
  int multiprocessors = 132;
};

/// One kernel to compile.
struct Source {
  std::string file;         ///< In device/, such as "fold.cuh".
  std::string entry;        ///< An instance of one of its templates.
  std::string definitions;  ///< Generated code that the entry names; the same name, the same code.

  auto operator<=>(const Source&) const = default;
};

/// A place in device memory, relative to the `Arguments` of a run. An input may have any alignment
/// that suits its type; outputs and the workspace start at multiples of 16 bytes.
struct Address {
  enum class Base : uint8_t { Input, Output, Workspace, Fault };

  Base base = Base::Workspace;
  int index = 0;       ///< Of the input or output.
  int64_t offset = 0;  ///< In bytes.
};

/// A kernel cannot throw. It skips the bad access and writes a code to one int32 of the runtime's,
/// which starts as 0. This is the error for such a code.
std::string_view fault_message(int32_t code);

struct Launch {
  /// The most that the parameters of a kernel may take, on every architecture.
  static constexpr size_t kParameterBytes = 4096;
  static constexpr size_t kMostParameters = 32;

  /// The parameters with their addresses filled in. `pointers` is what cuLaunchKernel takes.
  struct Bound {
    Bound(const Launch& launch, const Arguments& arguments, std::byte* fault);
    Bound(const Bound&) = delete;
    Bound& operator=(const Bound&) = delete;

    alignas(8) std::array<std::byte, kParameterBytes> bytes;
    std::array<void*, kMostParameters> pointers;
  };

  struct Parameter {
    std::vector<std::byte> bytes;
    std::optional<Address> address;  ///< Replaces the first 8 of them.
  };

  Source source;
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};  ///< All shared memory is static.
  std::vector<Parameter> parameters;
};

/// A tensor in device memory.
struct View {
  Address address;
  DType dtype = DType::F32;
  Shape shape;
  Strides strides;

  static View input(int index, const TensorType& type, Strides strides);
  static View output(int index, const TensorType& type, Strides strides);

  View slice(int axis, int64_t start, int64_t stop) const;
  View broadcast_to(const Shape& to) const;
};

/// Launches that run in order on one stream.
struct Recipe {
  Target target;
  std::string name;
  std::vector<Strides> output_strides;
  int64_t workspace_bytes = 0;
  std::vector<Launch> launches;

  /// Adds a tensor to the workspace, aligned to 256 bytes. It is row-major if `strides` is empty.
  View scratch(const TensorType& type, Strides strides = {});
};

}  // namespace sfumato::cuda
