#pragma once

#include "sfumato/backend/cuda/kernels/disk_cache.h"
#include "sfumato/backend/cuda/kernels/launch.h"

// Compiles our kernels with NVRTC, which is loaded on first use and needs no driver.

namespace sfumato::cuda {

/// All that a binary depends on, besides its source and the options: NVRTC's release and a digest
/// of our kernels. Throws with the name of the missing file if NVRTC cannot be loaded.
const std::string& toolchain();

/// Why NVRTC cannot be used, and how to install it; nothing if it can.
std::optional<std::string> nvrtc_problem();

struct Binary {
  std::string cubin;   ///< For cuModuleLoadData.
  std::string symbol;  ///< For cuModuleGetFunction.
};

/// One binary for each source. Those that the cache lacks are compiled on all cores, so ask for all
/// of a plan's at once.
std::vector<Binary> compile_kernels(std::span<const Source> sources, int architecture,
                                    const DiskCache& cache);

/// Several kernels in one cubin.
struct Unit {
  std::string cubin;
  std::vector<std::string> symbols;
  std::string report;  ///< ptxas's: the registers, spills and shared memory of each.
};

Unit compile_unit(std::span<const Source> sources, int architecture);

/// The text that is compiled for them, which includes files of `device_files`.
std::string unit_text(std::span<const Source> sources);

struct DeviceFile {
  const char* name;
  const char* text;
};

/// The content of device/, embedded by the build.
std::span<const DeviceFile> device_files();

}  // namespace sfumato::cuda
