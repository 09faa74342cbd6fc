#include "sfumato/backend/cuda/kernels/compiler.h"

#include <fmt/ranges.h>
#include <oneapi/tbb/parallel_for.h>

#include <map>
#include <memory>
#include <set>

#include "sfumato/backend/cuda/library.h"
#include "sfumato/core/strings.h"

namespace sfumato::cuda {
namespace {

constexpr std::string_view kNamespace = "sfumato::cuda::device";

/// The functions of nvrtc.h that we call. Each returns 0 for success.
struct Nvrtc {
  using Program = void*;
  using Texts = const char* const*;
  template <class... Parameters>
  using Function = int (*)(Parameters...);

  static const Nvrtc& loaded() {
    static const Nvrtc nvrtc;
    return nvrtc;
  }

  /// NVRTC opens its built-ins by their bare name, and NVIDIA's wheels give it no path to them. The
  /// loader then finds the copy that is loaded here.
  Nvrtc() { Library::open("libnvrtc-builtins.so." + release()); }

  Library library = Library::open("libnvrtc.so.13");
#define FUNCTION(member, name, ...) \
  Function<__VA_ARGS__> member = library.get<Function<__VA_ARGS__>>(#name)
  FUNCTION(version, nvrtcVersion, int*, int*);
  FUNCTION(create, nvrtcCreateProgram, Program*, const char*, const char*, int, Texts, Texts);
  FUNCTION(destroy, nvrtcDestroyProgram, Program*);
  FUNCTION(add_name, nvrtcAddNameExpression, Program, const char*);
  FUNCTION(compile, nvrtcCompileProgram, Program, int, Texts);
  FUNCTION(lowered_name, nvrtcGetLoweredName, Program, const char*, const char**);
  FUNCTION(log_size, nvrtcGetProgramLogSize, Program, size_t*);
  FUNCTION(log, nvrtcGetProgramLog, Program, char*);
  FUNCTION(cubin_size, nvrtcGetCUBINSize, Program, size_t*);
  FUNCTION(cubin, nvrtcGetCUBIN, Program, char*);
#undef FUNCTION
  const char* (*error_text)(int) = library.get<const char*(int)>("nvrtcGetErrorString");

  void check(int status) const {
    if (status != 0) fail("NVRTC failed with {}", error_text(status));
  }

  /// Such as "13.0".
  std::string release() const {
    int major = 0;
    int minor = 0;
    check(version(&major, &minor));
    return fmt::format("{}.{}", major, minor);
  }

  std::string read(Program program, Function<Program, size_t*> measure,
                   Function<Program, char*> fetch) const {
    size_t size = 0;
    check(measure(program, &size));
    std::string bytes(size, '\0');
    check(fetch(program, bytes.data()));
    return bytes;
  }
};

/// NVRTC's own cache is off, since it would start the driver.
std::vector<std::string> options_for(int architecture) {
  return {fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++20", "--minimal",
          "--no-cache", "--ptxas-options=--verbose"};
}

Binary compile_kernel(const Source& source, int architecture, const DiskCache& cache) {
  const std::string key = fmt::format("{} {}\n{}\n{}", toolchain(), options_for(architecture),
                                      source.entry, unit_text({&source, 1}));
  // An entry is the symbol on a line, and then the cubin.
  if (const auto entry = cache.find(key)) {
    const size_t end = entry->find('\n');
    return {entry->substr(end + 1), entry->substr(0, end)};
  }
  Unit unit = compile_unit({&source, 1}, architecture);
  cache.store(key, unit.symbols[0] + '\n' + unit.cubin);
  return {std::move(unit.cubin), std::move(unit.symbols[0])};
}

}  // namespace

const std::string& toolchain() {
  static const std::string text = [] {
    std::string files;
    for (const auto& [name, content] : device_files()) files.append(name).append(content);
    return fmt::format("NVRTC {} on {}", Nvrtc::loaded().release(), digest_of(files));
  }();
  return text;
}

std::optional<std::string> nvrtc_problem() {
  try {
    Nvrtc::loaded();
    return std::nullopt;
  } catch (const Error& error) {
    return fmt::format(
        "{}: install NVRTC 13, which is in the CUDA toolkit and in conda-forge's cuda-nvrtc, and "
        "name its folder in SFUMATO_CUDA_LIBRARIES",
        error.what());
  }
}

std::string unit_text(std::span<const Source> sources) {
  std::set<std::string_view> files;
  std::set<std::string_view> definitions;
  for (const Source& source : sources) {
    files.insert(source.file);
    definitions.insert(source.definitions);
  }
  std::string text;
  for (const std::string_view file : files) text += fmt::format("#include \"{}\"\n", file);
  return fmt::format("{0}namespace {1} {{\n{2}}}\nusing namespace {1};\n", text, kNamespace,
                     fmt::join(definitions, ""));
}

Unit compile_unit(std::span<const Source> sources, int architecture) {
  if (const auto problem = nvrtc_problem()) fail("{}", *problem);
  const Nvrtc& nvrtc = Nvrtc::loaded();
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : device_files()) {
    names.push_back(name);
    texts.push_back(text);
  }
  Nvrtc::Program program = nullptr;
  nvrtc.check(nvrtc.create(&program, unit_text(sources).c_str(), "kernels.cu",
                           static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<Nvrtc::Program, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);
  for (const Source& source : sources) nvrtc.check(nvrtc.add_name(program, source.entry.c_str()));

  const std::vector<std::string> options = options_for(architecture);
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  const int status = nvrtc.compile(program, static_cast<int>(words.size()), words.data());
  Unit unit{.report = nvrtc.read(program, nvrtc.log_size, nvrtc.log)};
  std::erase(unit.report, '\0');
  if (status != 0) {
    fail("NVRTC cannot compile the CUDA kernels for sm_{}: {}", architecture,
         unit.report.empty() ? nvrtc.error_text(status) : trim(unit.report));
  }
  unit.cubin = nvrtc.read(program, nvrtc.cubin_size, nvrtc.cubin);
  for (const Source& source : sources) {
    const char* symbol = nullptr;
    nvrtc.check(nvrtc.lowered_name(program, source.entry.c_str(), &symbol));
    unit.symbols.emplace_back(symbol);
  }
  return unit;
}

std::vector<Binary> compile_kernels(std::span<const Source> sources, int architecture,
                                    const DiskCache& cache) {
  if (const auto problem = nvrtc_problem()) fail("{}", *problem);
  std::map<Source, size_t> firsts;
  for (size_t i = 0; i < sources.size(); ++i) firsts.try_emplace(sources[i], i);
  std::vector<Binary> binaries(sources.size());
  tbb::parallel_for(size_t{0}, sources.size(), [&](size_t i) {
    if (firsts.at(sources[i]) == i) binaries[i] = compile_kernel(sources[i], architecture, cache);
  });
  for (size_t i = 0; i < sources.size(); ++i) binaries[i] = binaries[firsts.at(sources[i])];
  return binaries;
}

}  // namespace sfumato::cuda
