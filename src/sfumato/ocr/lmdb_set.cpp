#include <lmdb.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <mutex>
#include <utility>

#include "sfumato/core/strings.h"
#include "sfumato/ocr/word_set.h"
#include "sfumato/text/unicode.h"

namespace sfumato::ocr {
namespace {

namespace fs = std::filesystem;

/// Lets go of the pages of a mapped file as they are read. Otherwise an epoch would leave all of a
/// data set in the process, where no memory plan counts it.
class VisitedPages {
 public:
  void add(const MDB_val& value) {
    constexpr int kPagesBetweenReleases = 16;
    const auto start = reinterpret_cast<uintptr_t>(value.mv_data);
    const uintptr_t page = start - start % getpagesize();
    first_ = std::min(first_, page);
    end_ = std::max(end_, start + value.mv_size);
    // A release may walk the page tables of the whole file, and a hundred labels share a page.
    if (std::exchange(latest_, page) == page || ++pages_ % kPagesBetweenReleases != 0) return;
    madvise(reinterpret_cast<void*>(first_), end_ - first_, MADV_DONTNEED);
  }

 private:
  uintptr_t first_ = std::numeric_limits<uintptr_t>::max();
  uintptr_t end_ = 0;
  uintptr_t latest_ = 0;
  int64_t pages_ = 0;
};

class LmdbSet final : public WordSet {
 public:
  explicit LmdbSet(const fs::path& folder) : folder_(folder.string()) {
    open(fs::file_size(folder / "data.mdb"));
    const std::string count(trim(value_of("num-samples")));
    const auto [end, error] = std::from_chars(count.data(), count.data() + count.size(), size_);
    MDB_stat table{};
    check(mdb_stat(transaction_.get(), table_, &table));
    require(error == std::errc() && *end == '\0' && size_ >= 0 &&
                static_cast<size_t>(size_) <= table.ms_entries,
            "{} gives {:?} as its num-samples, but has {} keys in all", folder_, count,
            table.ms_entries);
  }

  int64_t size() const override { return size_; }

  std::string name(int64_t sample) const override {
    return fmt::format("{} of {}", key("image", sample), folder_);
  }

  std::string label(int64_t sample) const override {
    std::string text = value_of(key("label", sample));
    check_utf8(text, fmt::format("{} of {}", key("label", sample), folder_));
    return text;
  }

  std::string picture(int64_t sample) const override { return value_of(key("image", sample)); }

 private:
  static std::string key(std::string_view kind, int64_t sample) {
    return fmt::format("{}-{:09}", kind, sample + 1);
  }

  void check(int status) const {
    require(status == MDB_SUCCESS, "cannot read {} as an LMDB: {}", folder_, mdb_strerror(status));
  }

  void open(size_t file_bytes) {
    require(file_bytes > 0, "the data.mdb of {} is an empty file", folder_);
    MDB_env* environment = nullptr;
    check(mdb_env_create(&environment));
    environment_.reset(environment);
    // Writers ask for a terabyte of addresses, and 128 such sets would take all that there are.
    check(mdb_env_set_mapsize(environment, file_bytes));
    // With no lock file, a set opens on a read-only disk too.
    check(mdb_env_open(environment, folder_.c_str(),
                       MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS | MDB_NORDAHEAD, 0));
    MDB_envinfo pages{};
    MDB_stat sizes{};
    check(mdb_env_info(environment, &pages));
    check(mdb_env_stat(environment, &sizes));
    require(pages.me_last_pgno < file_bytes / sizes.ms_psize,
            "the data.mdb of {} is cut short: copy or download it again", folder_);
    MDB_txn* transaction = nullptr;
    check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
    transaction_.reset(transaction);
    check(mdb_dbi_open(transaction, nullptr, 0, &table_));
  }

  std::string value_of(std::string key) const {
    const std::scoped_lock lock(mutex_);
    MDB_val wanted{key.size(), key.data()};
    MDB_val found{};
    const int status = mdb_get(transaction_.get(), table_, &wanted, &found);
    require(status != MDB_NOTFOUND, "{} lacks the key {}", folder_, key);
    check(status);
    std::string value(static_cast<const char*>(found.mv_data), found.mv_size);
    visited_.add(found);
    return value;
  }

  std::string folder_;
  std::unique_ptr<MDB_env, decltype(&mdb_env_close)> environment_{nullptr, mdb_env_close};
  std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)> transaction_{nullptr, mdb_txn_abort};
  MDB_dbi table_ = 0;
  int64_t size_ = 0;
  mutable std::mutex mutex_;  ///< A transaction serves one thread at a time.
  mutable VisitedPages visited_;
};

}  // namespace

std::unique_ptr<WordSet> open_lmdb(const fs::path& folder) {
  return std::make_unique<LmdbSet>(folder);
}

}  // namespace sfumato::ocr
