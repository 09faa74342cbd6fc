#pragma once

#include <vector>

#include "sfumato/formats/image.h"
#include "sfumato/models/abinet_config.h"
#include "sfumato/ocr/word_set.h"
#include "sfumato/text/alphabet.h"

namespace sfumato::ocr {

/// The samples of some word sets that a model can use, end to end. Any thread may ask for one.
class WordData {
 public:
  /// Training leaves out the words that are too long for the model; scoring counts them as misread.
  enum class Use : uint8_t { Training, Scoring };

  /// Published training sets have millions of pictures, which would take hours to try. Of more than
  /// this, an even spread is tried.
  static constexpr int64_t kTriedForTraining = 20'000;

  struct Options {
    Use use;
    const WordData* held_out = nullptr;  ///< Its sets are left out, unless there are no others.
    ItemProgress progress;
  };

  struct Part {
    std::string name;
    std::unique_ptr<WordSet> set;
    int64_t begin = 0;  ///< Its samples' numbers among all.
    int64_t end = 0;
  };

  /// Each path is an LMDB, a label file, or a folder with such at any depth. It reads every label
  /// and tries the pictures, and one Error lists the bad ones. Stops at check_interrupt().
  WordData(const std::vector<std::filesystem::path>& paths, const AbinetConfig& model,
           const Options& options);

  int64_t size() const { return std::ssize(samples_); }
  std::string name(int64_t sample) const;
  std::vector<int64_t> spelling(int64_t sample) const;
  Image picture(int64_t sample) const;

  const std::vector<Part>& parts() const { return parts_; }

  /// For the user: what was left out or changed.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Of the words and of the pictures that were tried, wherever they lie.
  const std::string& digest() const { return digest_; }

  /// Of the largest picture that was tried.
  int64_t most_pixels() const { return most_pixels_; }

 private:
  const WordSet& set_of(int64_t sample) const;
  void choose_samples(int64_t longest, Findings& findings);
  void try_pictures(int64_t count, const ItemProgress& progress, Findings& findings);
  void add_to_digest(std::string_view text);

  Alphabet alphabet_;
  std::vector<Part> parts_;
  std::vector<int64_t> samples_;  ///< Each one's number in its set.
  std::vector<std::string> notes_;
  std::string digest_;
  int64_t most_pixels_ = 0;
};

/// Pictures that have no labels, each of which is known to decode.
struct PictureFiles {
  /// Each path is a picture, or a folder of them. One Error lists the bad ones.
  static PictureFiles find(const std::vector<std::filesystem::path>& paths,
                           const ItemProgress& progress = {});

  std::vector<std::string> files;
  int64_t most_pixels = 0;
};

}  // namespace sfumato::ocr
