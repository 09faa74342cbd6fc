#pragma once

#include <map>
#include <mutex>
#include <set>

#include "sfumato/backend/cuda/api.h"
#include "sfumato/backend/cuda/kernels/disk_cache.h"
#include "sfumato/core/device.h"

namespace sfumato::cuda {

/// One NVIDIA GPU: its stream, its memory, and the libraries' handles on it.
class Gpu final : public Device {
 public:
  /// Both throw as `api` does.
  static int count();
  static Gpu& open(int ordinal);

  /// While it lives, this thread has the stream to itself, and the GPU's context is current.
  class Turn {
   public:
    explicit Turn(Gpu& gpu);

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
  };

  int ordinal() const { return ordinal_; }
  const std::string& model() const { return model_; }
  const Target& target() const { return target_; }

  /// Its model and the versions of what runs on it: the key of what is kept on disk about it.
  std::string identity() const;

  const DiskCache& cache() const { return cache_; }

  /// Whether `fastest` times anything. If not, it takes the first way.
  static bool tunes();

  // These need a Turn.
  Handle stream() const { return stream_; }
  Handle cublas();
  Handle cudnn();
  void launch(const Launch& launch, const Arguments& arguments);

  /// Keeps the plan that is running out of recordings, for work that a replay would not repeat.
  void refuse_recording();

  /// The number of the fastest of `count` ways to do one thing, found by running each several times
  /// and then kept on disk under `key`. A way that throws is out.
  size_t fastest(const std::string& key, size_t count, const std::function<void(size_t)>& run);

  /// The first launch of a new kernel compiles all that were announced, on all cores.
  void announce(const Source& source);

  std::byte* allocate(int64_t bytes) override;
  void free(std::byte* address) noexcept override;
  void upload(const Copy& copy) override;
  void download(const Copy& copy) override;
  void copy(const Copy& copy) override;
  void copy_all(std::span<const Copy> copies) override;
  std::function<void()> record(const std::function<void()>& work) override;
  void synchronize() override;
  int64_t used_memory() override;
  int64_t available_memory() override;
  int64_t peak_memory() override;

 private:
  explicit Gpu(int ordinal);

  void check(int status) const { api_.check_driver(status); }
  int64_t pool_bytes(int attribute) const;
  float milliseconds(const std::function<void()>& work);
  std::shared_ptr<void> capture(const std::function<void()>& work);

  const Api& api_ = api();
  const DiskCache cache_ = DiskCache::standard();
  int ordinal_;
  std::string model_;
  Target target_;
  std::recursive_mutex mutex_;
  Handle context_ = nullptr;
  Handle pool_ = nullptr;
  Handle stream_ = nullptr;
  Handle cublas_ = nullptr;
  Handle cudnn_ = nullptr;
  std::array<Handle, 2> events_{};
  std::byte* fault_ = nullptr;  ///< Where kernels leave the code of an error.
  bool is_recording_ = false;
  bool needs_host_ = false;  ///< Whether `refuse_recording` ended the last recording.
  std::set<Source> announced_;
  std::map<Source, Launcher> launchers_;
};

}  // namespace sfumato::cuda
