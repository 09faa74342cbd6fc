#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sfumato/core/stopwatch.h"
#include "sfumato/diffusion/job.h"
#include "task.h"

namespace sfumato::server {

/// An order that has been taken: how far it is, and what it has made.
class Generation : public Task {
 public:
  struct Drawn {
    std::shared_ptr<const std::string> file;  ///< If it is to be sent.
    std::string url;                          ///< If it was kept.
    int64_t seed;
    std::string parameters;
  };

  struct Report {
    /// Nothing until enough is done to tell.
    std::optional<double> seconds_left() const {
      if (!progress || progress->fraction == 0) return std::nullopt;
      return since_first_step.seconds() * (1 - progress->fraction) / progress->fraction;
    }

    std::string model;
    std::shared_ptr<const Settings> settings;  ///< Once it is planned.
    std::optional<Progress> progress;
    Stopwatch since_first_step;
    std::shared_ptr<const Image> preview;  ///< With a pixel for each latent position.
    int previews = 0;                      ///< So far.
    std::vector<Drawn> images;
    std::vector<std::string> notices;
    double engine_seconds = 0;  ///< Running the models, without planning or writing files.
  };

  Report report() const {
    const std::scoped_lock lock(mutex_);
    return report_;
  }

  template <class Change>
  void update(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change(report_);
  }

 private:
  mutable std::mutex mutex_;
  Report report_;
};

}  // namespace sfumato::server
