#include "sfumato/ocr/reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sfumato/core/interrupt.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/ocr/pictures.h"
#include "sfumato/ops/ops.h"
#include "sfumato/train/prefetcher.h"

namespace sfumato::ocr {
namespace {

/// Levenshtein's.
int64_t edit_distance(const std::vector<int64_t>& from, const std::vector<int64_t>& to) {
  std::vector<int64_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int64_t character : from) {
    int64_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const int64_t replacing = diagonal + (character == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replacing, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// For each position, the likeliest class and its probability.
Function likeliest(const Abinet& model) {
  return [model](const Tensors& pictures) {
    const Tensor logits = model(pictures[0]);
    return Tensors{argmax(logits, -1), max(softmax(logits, -1), {-1})};
  };
}

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

}  // namespace

void Score::add(const std::vector<int64_t>& read, const std::vector<int64_t>& written) {
  ++words;
  correct += read == written ? 1 : 0;
  characters += std::ssize(written);
  edits += edit_distance(read, written);
}

double Score::accuracy() const { return share(correct, words); }
double Score::character_error_rate() const { return share(edits, characters); }

Reader::Reader(const Abinet& model, const Work& work, int64_t room)
    : config_(model.config()),
      backend_(&BackendScope::current().with_precision(work.precision)),
      most_pixels_(work.most_pixels),
      read_(compile(likeliest(model), {.arena = arena_})) {
  require(work.count > 0 && work.batch > 0, "{} pictures make no batches of {}", work.count,
          work.batch);
  const BackendScope scope(*backend_);
  for (int64_t most = work.batch; most > 0; most = batch_ / 2) {
    batch_ = ceil_div(work.count, ceil_div(work.count, most));  // So the last is nearly full.
    read_.clear();
    plan_ = read_.plan({config_.input_type(batch_)});
    if (peak_bytes() <= room) break;
  }
}

std::pair<Reader, JobMemory> Reader::fit(const Abinet& model, const Work& work,
                                         std::optional<int64_t> max_memory) {
  std::optional<Reader> reader;
  const auto plan = [&](int64_t room) {
    return JobMemory::Phases{{"reading", reader.emplace(model, work, room).peak_bytes()}};
  };
  // Measured: trying the pictures has touched this much of what a job is allowed for starting up.
  constexpr int64_t kTouchedBytes = int64_t{2} << 20;
  const JobMemory memory = JobMemory::fit(plan, kTouchedBytes, max_memory);
  memory.check([](const std::string&) { return "a smaller model or smaller pictures"; });
  return {*std::move(reader), memory};
}

int64_t Reader::peak_bytes() const {
  constexpr int64_t kInputCopies = 3;  // One is read, and the next is made and then copied.
  return plan_->memory().peak() + kInputCopies * config_.input_type(batch_).bytes() +
         preparing_bytes(most_pixels_);
}

void Reader::read_each(int64_t count, const std::function<Image(int64_t)>& picture,
                       const Visit& visit, const ItemProgress& progress) const {
  const auto make_batch = [&](int64_t number) {
    std::vector<Image> pictures;
    for (int64_t i = number * batch_; i < std::min((number + 1) * batch_, count); ++i) {
      pictures.push_back(stretch(picture(i), config_.size));
    }
    pictures.resize(batch_, Image(pictures.back()));
    return Tensors{to_tensor(pictures)};
  };
  const BackendScope scope(*backend_);
  Prefetcher batches(make_batch, ceil_div(count, batch_));
  const int64_t positions = config_.positions();
  for (int64_t done = 0; done < count;) {
    check_interrupt();
    const Tensors results = read_(batches.get(done / batch_));
    const std::vector<int64_t> classes = results[0].to_vector<int64_t>();
    const std::vector<float> chances = results[1].to_vector();
    for (int64_t row = 0; row < batch_ && done < count; ++row, ++done) {
      std::vector<int64_t> spelling;
      double confidence = 1;
      for (int64_t at = row * positions; at < (row + 1) * positions; ++at) {
        confidence *= chances[at];
        if (classes[at] == Alphabet::kEnd) break;
        spelling.push_back(classes[at]);
      }
      require(std::isfinite(confidence), "the model gives NaN, so its weights are damaged");
      visit(done, spelling, confidence);
    }
    if (progress) progress(done, count);
  }
  plan_->unload();
  arena_->release();
}

void Reader::read(const PictureFiles& pictures, const OnReading& on_reading,
                  const ItemProgress& progress) const {
  const Alphabet alphabet(config_.alphabet);
  const auto tell = [&](int64_t i, const std::vector<int64_t>& spelling, double confidence) {
    on_reading(pictures.files[i], {alphabet.text(spelling), confidence});
  };
  read_each(
      std::ssize(pictures.files), [&](int64_t i) { return read_image(pictures.files[i]); }, tell,
      progress);
}

Evaluation Reader::evaluate(const WordData& data, const ItemProgress& progress) const {
  Evaluation evaluation = {.parts = std::vector<Score>(data.parts().size())};
  size_t part = 0;
  const auto score = [&](int64_t sample, const std::vector<int64_t>& spelling, double) {
    while (sample >= data.parts()[part].end) ++part;
    const std::vector<int64_t> label = data.spelling(sample);
    evaluation.all.add(spelling, label);
    evaluation.parts[part].add(spelling, label);
  };
  read_each(data.size(), [&](int64_t i) { return data.picture(i); }, score, progress);
  return evaluation;
}

}  // namespace sfumato::ocr
