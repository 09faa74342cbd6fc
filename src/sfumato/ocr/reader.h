#pragma once

#include "sfumato/compiler/compile.h"
#include "sfumato/core/backend.h"
#include "sfumato/models/abinet.h"
#include "sfumato/ocr/word_data.h"
#include "sfumato/train/job_memory.h"

namespace sfumato::ocr {

struct Reading {
  std::string text;
  double confidence = 0;  ///< The product of the probabilities of its characters and its end.
};

/// How well a model reads some words.
struct Score {
  void add(const std::vector<int64_t>& read, const std::vector<int64_t>& written);

  /// The share of the words that have no mistake.
  double accuracy() const;

  /// The characters to insert, delete or replace, over those of the labels.
  double character_error_rate() const;

  int64_t words = 0;
  int64_t correct = 0;
  int64_t characters = 0;
  int64_t edits = 0;
};

struct Evaluation {
  Score all;
  std::vector<Score> parts;  ///< For each of WordData::parts.
};

/// A model that is planned for reading a number of pictures, in batches of one size.
class Reader {
 public:
  /// Larger batches are no faster on a CPU.
  static constexpr int64_t kDefaultBatch = 16;

  /// `most_pixels` are those of the largest picture.
  struct Work {
    int64_t count;
    int64_t most_pixels;
    int64_t batch = kDefaultBatch;  ///< At most.
    Precision precision = Precision::F32;
  };

  /// Plans from shapes, with batches that are halved until they fit in `room` bytes or hold one.
  Reader(const Abinet& model, const Work& work, int64_t room);

  /// The same for a process that does nothing else. Throws if not even one picture fits.
  static std::pair<Reader, JobMemory> fit(const Abinet& model, const Work& work,
                                          std::optional<int64_t> max_memory);

  int64_t batch() const { return batch_; }
  Precision precision() const { return backend_->precision(); }
  int64_t peak_bytes() const;

  /// Gets each picture's file and its reading, in order, as soon as its batch is done.
  using OnReading = std::function<void(const std::string& file, const Reading&)>;

  // These stop at check_interrupt(). When they return, they hold no memory.
  void read(const PictureFiles& pictures, const OnReading& on_reading,
            const ItemProgress& progress = {}) const;
  Evaluation evaluate(const WordData& data, const ItemProgress& progress = {}) const;

 private:
  /// Gets a picture's number, the classes before the reading's end, and their confidence.
  using Visit = std::function<void(int64_t, const std::vector<int64_t>&, double)>;

  void read_each(int64_t count, const std::function<Image(int64_t)>& picture, const Visit& visit,
                 const ItemProgress& progress) const;

  AbinetConfig config_;
  const Backend* backend_;
  int64_t most_pixels_;
  int64_t batch_ = 0;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  Compiled read_;
  std::shared_ptr<Plan> plan_;
};

}  // namespace sfumato::ocr
