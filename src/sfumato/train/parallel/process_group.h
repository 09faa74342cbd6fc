#pragma once

#include <functional>
#include <memory>

#include "sfumato/core/collectives.h"
#include "sfumato/core/tensor.h"
#include "sfumato/train/fingerprint.h"

namespace sfumato {

class Channel;

/// One of `count` nearly equal parts of a list.
struct Part {
  int64_t begin(int64_t items) const { return items * index / count; }
  int64_t end(int64_t items) const { return items * (index + 1) / count; }

  template <class T>
  std::vector<T> of(const std::vector<T>& items) const {
    return {items.begin() + begin(std::ssize(items)), items.begin() + end(std::ssize(items))};
  }

  int index = 0;
  int count = 1;
};

/// The processes that train one model. With no launcher there is one, and all of this is trivial.
///
/// Only `rank`, `size`, `leads` and `rows_of` may be called by one rank alone, or on any thread.
/// The rest belongs inside `together`.
class ProcessGroup final : public Collectives {
 public:
  /// The first call waits for the other ranks, and lowers the default number of threads to this
  /// one's share of its cores. So make it before anything is planned.
  static ProcessGroup& world();

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  /// Rank 0 writes the files, talks to the user and takes the decisions.
  bool leads() const { return rank_ == 0; }

  struct Rows {
    int64_t first;
    int64_t count;
  };
  /// This rank's samples of a batch. Throws unless all ranks get equally many.
  Rows rows_of(int64_t batch_size) const;

  /// Returns when `work` has returned on every rank. If it throws on one, it throws on all: the
  /// others get Interrupted, or an Error with that rank's message. Meanwhile SIGINT, SIGTERM and
  /// SIGUSR1 interrupt a job of several ranks, unless the program handles them itself.
  void together(const std::function<void()>& work);

  void sum(const float* values, float* sums, int64_t count) override;
  std::vector<std::string> gather(const std::string& mine) override;
  std::vector<double> poll(double mine) override;
  void barrier();

  /// Rank 0's value, by `poll`. A decision that leads to a collective must come from here.
  template <class Number>
  Number leaders(Number mine) {
    return static_cast<Number>(poll(static_cast<double>(mine)).front());
  }

  /// Rank 0's values, for a tensor that has one type on all ranks.
  Tensor broadcast(const Tensor& mine);

  /// Throws on all ranks, with the difference, unless all give the same.
  void require_same(const Fingerprint& mine);

  /// For work whose results are kept in files, and which skips those that exist. Each rank does a
  /// part, and then whatever it cannot see of the other parts.
  void share_out(const std::function<void(Part)>& work);

 private:
  ProcessGroup();
  ~ProcessGroup() override;

  void share_cores();

  std::unique_ptr<Channel> channel_;  ///< None for a single process.
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace sfumato
