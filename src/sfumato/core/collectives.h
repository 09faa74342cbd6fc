#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sfumato {

/// What the processes of a job, its ranks, do together. All must make the same calls in the same
/// order. A back end with a faster way to sum, such as NCCL, sets that up through `gather`.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Gives each rank the sums of all ranks' `values`. Both are in host memory, and may be the same.
  virtual void sum(const float* values, float* sums, int64_t count) = 0;

  /// Each rank's bytes, by rank.
  virtual std::vector<std::string> gather(const std::string& mine) = 0;

  /// Each rank's number. No interrupt ends the wait, so it returns on all ranks or on none.
  virtual std::vector<double> poll(double mine) = 0;
};

}  // namespace sfumato
