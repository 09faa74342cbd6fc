#include "sfumato/train/data/dataset.h"

#include "sfumato/core/interrupt.h"
#include "sfumato/formats/image.h"
#include "sfumato/train/data/fingerprint.h"
#include "support/scratch.h"
#include "support/tensors.h"

// tests/python/test_image_reading.py has the forms that images come in.

namespace sfumato {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string utf16(std::u16string_view text) {
  return {reinterpret_cast<const char*>(text.data()), 2 * text.size()};
}

class Datasets : public test::Scratch {
 protected:
  static std::string png(uint8_t red = 0) {
    return encode_image({2, 1, {red, 0, 0, 0, 0, 0}}, ImageFormat::Png);
  }

  void images(std::initializer_list<fs::path> names) const {
    for (const fs::path& name : names) write(name, png());
  }

  /// "name: caption", and then the repeats unless they are 1.
  std::vector<std::string> read(const fs::path& data = {}, const DatasetOptions& options = {}) {
    const Dataset dataset = Dataset::read(folder / data, options);
    notes = dataset.notes;
    std::vector<std::string> lines;
    for (const CaptionedImage& image : dataset.images) {
      lines.push_back(fmt::format("{}: {}", image.name, image.caption));
      if (image.repeats != 1) lines.back() += fmt::format(" x{}", image.repeats);
    }
    return lines;
  }

  std::vector<std::string> notes;
};

TEST_F(Datasets, CaptionFilesAreTheSameHoweverSaved) {
  images({"b.PNG", "a[1].jpg", "sub/猫.v2.webp", "c.png", "d.png"});
  write("a[1].txt",
        "\xEF\xBB\xBF"
        "a café\r\n");
  write("b.CAPTION", "a café");
  write("b.txt", "\n a  café \n\n");
  write("c.png.txt", "a café\rsecond line");
  write("sub/猫.v2.txt", utf16(u"\uFEFF猫\r\n"));
  EXPECT_THAT(read({}, {.fallback_caption = "sks"}),
              ElementsAre("a[1].jpg: a café", "b.PNG: a café", "c.png: a café", "d.png: sks",
                          "sub/猫.v2.webp: 猫"));
  EXPECT_THAT(notes, ElementsAre("only the first line is the caption: c.png.txt",
                                 HasSubstr("no caption of their own: d.png")));
}

TEST_F(Datasets, LitterAndOutputsAreLeftOut) {
  images({"a.png", ".thumbnails/a.png", "__MACOSX/a.png", "out/samples/1.png", "old/1.png"});
  for (const char* name :
       {".DS_Store", "._a.png", "Thumbs.db", "a.npz", "old/log.jsonl", "a.mp4"}) {
    write(name, "?");
  }
  fs::create_directory_symlink(folder, folder / "loop");
  const DatasetOptions options = {.fallback_caption = "sks",
                                  .excluded = {folder / "old/../out/", folder / "not yet"}};
  EXPECT_THAT(read({}, options), ElementsAre("a.png: sks"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("training run: old"), HasSubstr("caption: a.mp4")));
  EXPECT_REFUSAL(read("out", options), "cannot share the folder");
}

TEST_F(Datasets, ARunThatNeverTookAStepIsAnOutputToo) {
  images({"a.png", "old/class-images/1.png"});
  write("old/.sfumato/names.json", "{}");
  EXPECT_THAT(read({}, {.fallback_caption = "sks"}), ElementsAre("a.png: sks"));
  EXPECT_REFUSAL(read("old", {.fallback_caption = "sks"}), "is the output of a training run");
}

TEST_F(Datasets, ABlankCaptionForAllIsPointedOut) {
  images({"a.png"});
  read({}, {.fallback_caption = ""});
  EXPECT_THAT(notes, ElementsAre(HasSubstr(R"(captioned "")")));
}

TEST_F(Datasets, ImagesYetToBeMadeAreComparedByTheirCaptions) {
  images({"a.png"});
  const std::string saved = fingerprint(Dataset::read(folder, {.fallback_caption = "cat"}));
  const auto changes = [&](const char* caption) {
    return describe_changes(saved, fingerprint({{{.name = "a.png", .caption = caption}}}));
  };
  EXPECT_EQ(changes("cat"), "");
  EXPECT_EQ(changes("dog"), R"(the caption of "a.png" changed)");
}

TEST_F(Datasets, KohyaFoldersGiveRepeatsAndWords) {
  images(
      {"img/10_sks dog/a.png", "img/10_sks dog/more/b.png", "img/0_cat/c.png", "2024_trip/d.png"});
  write("img/10_sks dog/a.txt", "own");
  write("2024_trip/d.txt", "trip");
  EXPECT_THAT(read(), ElementsAre("2024_trip/d.png: trip", "img/10_sks dog/a.png: own x10",
                                  "img/10_sks dog/more/b.png: sks dog x10"));
  EXPECT_THAT(read("img/10_sks dog/"), ElementsAre("a.png: own", "more/b.png: sks dog"));
  EXPECT_THAT(read("img", {.fallback_caption = "given"}),
              Contains("10_sks dog/more/b.png: given x10"));
}

TEST_F(Datasets, EveryFormOfTableGivesTheSameCaptions) {
  images({"train/a.png", "train/sub/b.png", "train/unlisted.png"});
  const std::vector<std::pair<fs::path, std::string>> tables = {
      {"metadata.jsonl", R"({"file_name": "sub/b.png", "text": "dog", "id": 7})"
                         "\r\n\r\n"
                         R"({"file_name": "./a.png", "text": "\"red\" cat, sitting"})"},
      {"metadata.jsonl",
       "\xEF\xBB\xBF"
       R"({"image_path": "a.png", "caption": "\"red\" cat", "tags": "sitting", "image_size": [2, 1]})"
       "\n"
       R"({"image_path": "sub\\b.png", "caption": null, "tags": ["dog"]})"},
      {"img_txt.csv", "dir,text\na.png,\"\"\"red\"\" cat,\nsitting\"\nsub/b.png,dog\n"},
      {"IMG_TXT.CSV",
       "\xEF\xBB\xBFPets\r\nText ;id;File Name\r\n;;\r\ndog;1;sub/b.png\r\n"
       "\"\"\"red\"\" cat, sitting\";2;a.png;\r\n"},
      {"metadata.csv",  // Excel's "Unicode Text".
       utf16(u"\uFEFFfile\ttext\t\t\r\na.png\t\"\"\"red\"\" cat, sitting\"\t\t\r\n"
             u"sub\\b.png\tdog\t\t\r\n\t\t\t\r\n")},
      {"metadata.csv",  // Two files, joined.
       "\uFEFFsep=;\nfile;text\nsub/b.png;dog\n\uFEFFfile;text\na.png;\"\"\"red\"\" cat, "
       "sitting\""},
      {"metadata.csv", "a.png\t\"\"\"red\"\" cat, sitting\"\nsub/b.png\tdog"}};
  for (const auto& [name, text] : tables) {
    SCOPED_TRACE(text);
    const fs::path table = write("train" / name, text);
    EXPECT_THAT(read(table), ElementsAre("a.png: \"red\" cat, sitting", "sub/b.png: dog"));
    EXPECT_THAT(read(), ElementsAre("train/a.png: \"red\" cat, sitting", "train/sub/b.png: dog"));
    EXPECT_THAT(notes, ElementsAre(HasSubstr("does not list them: train/unlisted.png")));
    fs::remove(table);
  }
}

TEST_F(Datasets, OneErrorListsEveryProblem) {
  images({"bare.png", "empty.png", "latin.png", "two.png", "wide.png", "t/a.png", "t/b.png"});
  write("empty.txt", " \r\n");
  write("latin.txt", "caf\xE9");
  write("wide.txt", "c\0a\0t\0"s);
  write("two.txt", "cat");
  write("two.caption", "dog");
  write("1_x/half.png", png().substr(0, png().size() - 20));
  write("1_x/text.jpg", "hello");
  fs::create_symlink("nowhere", folder / "1_x/link.png");
  write("t/img_txt.csv", "dir,text\ngone.png,x\na.png,x,y\nb.png,\na.png,\"x\n");
  write("t/metadata.jsonl", "{\"text\": \"x\"}\n{\"file_name\": \"a.png\", \"text\": 1}\n{\n");
  const std::string error = test::error_of([&] { read(); });
  for (const char* words :
       {"has 15 problems", "bare.png has no caption: write bare.txt, or pass --instance-prompt",
        "empty.txt is empty", "latin.txt is not valid UTF-8", "wide.txt is not UTF-8",
        R"(two.png has two captions, "dog" (two.caption) and "cat" (two.txt))",
        "half.png cannot be decoded as PNG", "text.jpg is not a PNG", "link.png is not a file",
        "csv, line 2 names gone.png", "csv, line 3 has 3 fields",
        "csv, line 4 has an empty caption", "csv, line 5 has a quote",
        "jsonl, line 1 names no image", "jsonl, line 2 sets text", "jsonl, line 3"}) {
    EXPECT_THAT(error, HasSubstr(words));
  }
}

TEST_F(Datasets, ATableThatCannotBeReadIsToldWhy) {
  images({"a.png"});
  EXPECT_REFUSAL(read(write("t.csv", "file,text\na.png,\xC3\xA8\xDF\xE4")), "line 2 is not valid");
  EXPECT_REFUSAL(read(write("t.csv", "file,text\na.png,“a cat, red”")), "curly quotes");
  EXPECT_REFUSAL(read(write("t.jsonl", "{“file”: “a.png”}")), "curly quotes");
  EXPECT_REFUSAL(read(write("t.csv", "file,text\nD:\\cats\\a.png,cat")), "with no drive");
  EXPECT_REFUSAL(read(write("t.csv", "PK\3\4")), "is a workbook");
}

TEST_F(Datasets, RefusesWhatIsNoData) {
  EXPECT_REFUSAL(read("missing"), "No such file");
  EXPECT_REFUSAL(read(), "no images to train on");
  images({"a.png", "b.png"});
  EXPECT_REFUSAL(read("a.png"), "is neither");
  EXPECT_REFUSAL(read(), "none of the 2 images has a caption");
  EXPECT_REFUSAL(read(write("list.csv", "x,y\n1,2\n")), "has no header");
  EXPECT_REFUSAL(read(), "in place of the folder: list.csv");
  EXPECT_REFUSAL(read(write("list.csv", "dir,text\n")), "list.csv lists no images");
  EXPECT_REFUSAL(read(write("list.jsonl", "[\n{}\n]")), "is one JSON list");
  const fs::path table = write("list.jsonl", "{\"file\": \"a.png\"}\r{\"file\": \"b.png\"}\r");
  EXPECT_REFUSAL(read(table), R"(has no "text" or "caption" for: a.png, b.png)");
}

TEST_F(Datasets, ReportsProgressAndCanBeStopped) {
  images({"a.png", "b.png"});
  int64_t left = -1;
  read({}, {.fallback_caption = "", .progress = [&](auto done, auto all) { left = all - done; }});
  EXPECT_EQ(left, 0);
  request_interrupt();
  EXPECT_THROW(read(), Interrupted);
}

TEST_F(Datasets, TheFingerprintNamesWhatChangedAndIgnoresAMove) {
  const auto print = [this](const char* data) {
    return fingerprint(Dataset::read(folder / data, {.fallback_caption = "sks"}));
  };
  images({"one/a.png", "one/b.png", "one/c\t\n\xE9.png", "one/d.png"});
  const std::string before = print("one");
  fs::rename(folder / "one", folder / "two");
  EXPECT_EQ(print("two"), before);
  EXPECT_EQ(describe_changes(before, before), "");
  write("two/a.png", png(1));
  write("two/b.txt", "new");
  fs::rename(folder / "two/d.png", folder / "two/e.png");
  EXPECT_EQ(describe_changes(before, print("two")),
            R"(the image "a.png" changed, the caption of "b.png" changed, "e.png" was added, )"
            R"("d.png" was removed)");
}

}  // namespace
}  // namespace sfumato
