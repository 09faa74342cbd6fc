#include "cuda_kernels/host_gpu.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>

#include "sfumato/backend/cuda/kernels/compiler.h"

namespace sfumato::test {
namespace {

namespace fs = std::filesystem;

using Entry = bool (*)(const uint32_t* grid, const uint32_t* block, void** parameters,
                       uint32_t first_block);

// A misaligned access, which a GPU refuses, traps here too.
constexpr std::string_view kFlags =
    "-std=c++20 -shared -fPIC -pipe -w -fvisibility=hidden -fno-exceptions -U_FORTIFY_SOURCE "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error";

std::mutex mutex;
std::map<cuda::Source, Entry> entries;  // Null until built.

void build_announced() {
  std::vector<cuda::Source> sources;
  for (const auto& [source, entry] : entries) {
    if (entry == nullptr) sources.push_back(source);
  }
  std::string text = cuda::unit_text(sources);
  for (size_t i = 0; i < sources.size(); ++i) {
    text += fmt::format(
        "extern \"C\" [[gnu::visibility(\"default\")]]\n"
        "bool entry{}(const u32* grid, const u32* block, void** given, u32 first) {{\n"
        "  return fibers::run_grid([](void** p) {{ call_kernel(&{}, p); }}, grid, block, given, "
        "first);\n}}\n",
        i, sources[i].entry);
  }
  std::string folder = fs::temp_directory_path() / "sfumato-kernels-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "cannot make {}", folder);
  for (const auto& [name, content] : cuda::device_files()) {
    std::ofstream(fs::path(folder) / name) << content;
  }
  std::ofstream(folder + "/kernels.cpp") << text;
  const int status =
      std::system(fmt::format("'{0}' {1} -I'{2}' '{3}/kernels.cpp' -o '{3}/kernels.so'",
                              HOST_COMPILER, kFlags, HOST_SHIM, folder)
                      .c_str());
  void* library = status == 0 ? dlopen((folder + "/kernels.so").c_str(), RTLD_NOW) : nullptr;
  fs::remove_all(folder);
  require(library != nullptr, "the kernels cannot be built for the host: {}",
          status == 0 ? dlerror() : "see the compiler's output");
  for (size_t i = 0; i < sources.size(); ++i) {
    entries[sources[i]] =
        reinterpret_cast<Entry>(dlsym(library, fmt::format("entry{}", i).c_str()));
  }
}

}  // namespace

void announce_kernel(const cuda::Source& source) {
  const std::scoped_lock lock(mutex);
  entries.try_emplace(source);
}

void run_on_host(const cuda::Source& source, std::array<uint32_t, 3> grid,
                 std::array<uint32_t, 3> block, void** parameters, uint32_t first_block) {
  const std::scoped_lock lock(mutex);
  const Entry& entry = entries[source];
  if (entry == nullptr) build_announced();
  require(entry(grid.data(), block.data(), parameters, first_block),
          "{}: only some threads reach a barrier or a shuffle", source.entry);
}

void run_on_host(const cuda::Launch& launch, const Arguments& arguments, std::byte* fault,
                 uint32_t first_block) {
  cuda::Launch::Bound bound(launch, arguments, fault);
  run_on_host(launch.source, launch.grid, launch.block, bound.pointers.data(), first_block);
}

}  // namespace sfumato::test
