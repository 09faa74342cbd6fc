#include "sfumato/diffusion/convert.h"

#include <unistd.h>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/sources/folder_writer.h"
#include "sfumato/diffusion/sources/single_file.h"
#include "sfumato/formats/files.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

/// Nothing for a folder.
std::optional<WeightFormat> format_of(const fs::path& out) {
  const std::string extension = ascii_lower(out.extension().string());
  if (extension == ".safetensors") return WeightFormat::Safetensors;
  if (extension == ".ckpt") return WeightFormat::MindSpore;
  require(!names_onnx(out), "only a whole model can be exported to ONNX");
  for (const char* other : {".pt", ".pth", ".bin", ".gguf"}) {
    require(extension != other,
            "Sfumato does not write {} files: name a .safetensors file, a MindSpore .ckpt or a "
            "folder",
            other);
  }
  return std::nullopt;
}

void write_folder(const ModelSource& source, const fs::path& out) {
  const FolderWriter writer = {source, out.parent_path() / fmt::format(".sfumato-{}", getpid())};
  fs::remove_all(writer.folder);
  try {
    writer.write_frozen();
    writer.finish();
    fs::rename(writer.folder, out);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(writer.folder, ignored);
    throw;
  }
}

}  // namespace

bool names_onnx(const fs::path& out) { return ascii_lower(out.extension().string()) == ".onnx"; }

void make_room(const fs::path& folder, int64_t bytes) {
  make_folders(folder);
  const auto free = static_cast<int64_t>(fs::space(folder).available);
  require(bytes <= free, "the model needs {} on the disk of {}, where {} is free",
          format_bytes(bytes), folder.string(), format_bytes(free));
}

void check_conversion_target(const fs::path& out) {
  require(!out.empty(), "the name to convert to is empty");
  if (format_of(out)) return check_new_file(out);
  std::error_code ignored;
  const bool is_empty_folder = fs::is_directory(out, ignored) && fs::is_empty(out, ignored);
  require(is_empty_folder || !fs::exists(out, ignored),
          "{} exists already: remove it, or choose another name", out.string());
  check_writable_folder(out);
}

void convert_model(const ModelSource& source, const fs::path& out) {
  check_conversion_target(out);
  const DiffusionModel model(source);  // Checks every name and shape.
  const auto format = format_of(out);
  const WeightFile file = format ? single_file_of(model, *format) : WeightFile();
  fs::path target = fs::weakly_canonical(fs::absolute(out));
  if (!target.has_filename()) target = target.parent_path();
  int64_t bytes = 0;
  for (const auto& [name, network] : source.networks()) bytes += network->bytes();
  make_room(target.parent_path(), bytes);
  if (format) {
    write_weight_file(out, file.format, file.tensors, file.metadata);
  } else {
    write_folder(source, target);
  }
}

}  // namespace sfumato
