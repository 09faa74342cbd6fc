#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

struct ChosenDevice {
  std::string name;  ///< "cpu", or such as "cuda:0".

  /// For the user: which GPU it is, or why the one in this machine is not used. Else empty.
  std::string notice;
};

/// Throws unless `name` is auto, cpu, cuda or cuda:N.
void check_device_name(std::string_view name);

/// From now on all threads compute there. "cuda" is the GPU of this process's rank on its host, and
/// "auto" is that if it can be used, and else the CPU. An Error says what a GPU lacks, or that
/// it failed the known-answer check that precedes its first use.
ChosenDevice use_device(std::string_view name);

/// For a report on this machine. It never throws for what is missing.
struct GpuSurvey {
  bool has_driver = false;
  std::string libraries;              ///< Their versions, if all could be loaded.
  std::vector<std::string> usable;    ///< A line for each GPU.
  std::vector<std::string> problems;  ///< Each with its way out.
};
GpuSurvey survey_gpus();

/// The name of the device on which this thread computes.
std::string current_device();

}  // namespace sfumato
