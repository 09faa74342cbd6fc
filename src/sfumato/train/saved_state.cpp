#include "sfumato/train/saved_state.h"

#include "sfumato/core/error.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/formats/tensor_checksum.h"
#include "sfumato/train/log.h"

namespace sfumato {
namespace {

constexpr const char* kFormat = "sfumato-training-state";
constexpr const char* kChecksum = "crc32";

SavedState decode(Metadata metadata, const std::string& name) {
  const Config run = Config::parse(metadata["run"], name);
  SavedState state{
      .step = run.get<int64_t>("step"),
      .task = decode_fingerprint(metadata["task"], name),
      .options = decode_fingerprint(metadata["options"], name),
      .plan = decode_fingerprint(metadata["plan"], name),
      .recomputed = run.get<int>("recomputed"),
      .loss_scale = {run.get<double>("loss_scale"), run.get<int64_t>("loss_scale_good_steps")},
      .baseline = {run.get<double>("first_loss"), run.get<double>("usual_loss"),
                   run.get<double>("weight_size")},
      .record = decode_record(metadata["record"], name).values};
  if (state.step < 1) run.invalid("step", "at least 1");
  if (state.recomputed < 0) run.invalid("recomputed", "at least 0");
  return state;
}

}  // namespace

std::optional<SavedState> SavedState::read(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return {};
  Metadata metadata;
  try {
    metadata = read_safetensors_metadata(file);
  } catch (const Error& error) {
    fail("the saved run cannot be resumed (to start again, train into another folder): {}",
         error.what());
  }
  require(metadata["format"] == kFormat,
          "{} is not the state of a training run: move it, or train into another folder",
          file.string());
  require(metadata["format_version"] == std::to_string(kFormatVersion),
          "{} has format version {}, and this Sfumato reads up to version {}: resume it with a "
          "newer release",
          file.string(), metadata["format_version"], kFormatVersion);
  return decode(std::move(metadata), file.string());
}

void SavedState::write(const std::filesystem::path& file, const NamedVariables& variables) const {
  TensorMap tensors;
  for (const auto& [name, variable] : variables) tensors[name] = variable.value();
  const Config run{{"step", step},
                   {"recomputed", recomputed},
                   {"loss_scale", loss_scale.value},
                   {"loss_scale_good_steps", loss_scale.good_steps},
                   {"first_loss", baseline.first_loss},
                   {"usual_loss", baseline.usual_loss},
                   {"weight_size", baseline.weight_size}};
  write_safetensors(file, tensors,
                    {{"format", kFormat},
                     {"format_version", std::to_string(kFormatVersion)},
                     {kChecksum, crc32_of(tensors)},
                     {"run", run.to_json()},
                     {"task", encode_fingerprint(task)},
                     {"options", encode_fingerprint(options)},
                     {"plan", encode_fingerprint(plan)},
                     {"record", encode_record({step, record})}});
}

void restore_variables(const std::filesystem::path& file, const NamedVariables& variables) {
  const TensorMap saved = read_safetensors(file);
  for (const auto& [name, variable] : variables) {
    require(saved.contains(name) && saved.at(name).type() == variable.type(),
            "{} is damaged: it lacks {} as {}", file.string(), name, variable.type());
  }
  const Metadata metadata = read_safetensors_metadata(file);
  require(!metadata.contains(kChecksum) || metadata.at(kChecksum) == crc32_of(saved),
          "{} is damaged, as its checksum shows: put back a copy of it, or train into another "
          "folder",
          file.string());
  // A view would keep the file on the disk after the next state has replaced it.
  for (const auto& [name, variable] : variables) {
    const Tensor& view = saved.at(name);
    variable.assign(Tensor::from(view.data(), view.dtype(), view.type()));
    view.storage().buffer->release_pages();
  }
}

}  // namespace sfumato
