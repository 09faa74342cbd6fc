#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "parser.h"

namespace sfumato::cli {

struct ProfileOptions {
  bool tables = false;
  std::optional<std::filesystem::path> trace;
};

/// --profile and --trace.
void add_profile_options(Parser& parser, ProfileOptions& options);

/// Does `work`, and then reports on its kernels if `options` ask for it: after Ctrl-C too, since a
/// few steps of a long job are enough to profile.
void run_profiled(const ProfileOptions& options, const std::function<void()>& work);

}  // namespace sfumato::cli
