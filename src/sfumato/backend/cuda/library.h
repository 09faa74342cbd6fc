#pragma once

#include <string>

namespace sfumato::cuda {

/// One of NVIDIA's shared libraries, loaded on demand and never unloaded. The project declares the
/// few functions that it calls, so it builds and runs where there is no CUDA.
class Library {
 public:
  /// Looks in the folders of $SFUMATO_CUDA_LIBRARIES, then where the system's loader does, then in
  /// /usr/local/cuda. Throws an Error with the file's name if it cannot be loaded.
  static Library open(const std::string& file);

  /// `Function` is a function type, or a pointer to one. Throws if the library lacks `name`.
  template <class Function>
  auto get(const char* name) const {
    return reinterpret_cast<std::remove_pointer_t<Function>*>(symbol(name));
  }

 private:
  Library(std::string file, void* handle) : file_(std::move(file)), handle_(handle) {}
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_;
};

}  // namespace sfumato::cuda
