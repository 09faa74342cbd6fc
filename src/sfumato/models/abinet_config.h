#pragma once

#include <string>
#include <vector>

#include "sfumato/core/shape.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/image_size.h"

namespace sfumato {

/// By default, the published model of 36.9 million weights.
struct AbinetConfig {
  /// For clean words of up to 12 letters. One core trains it in minutes.
  static AbinetConfig small();

  /// The keys are the members' names, with `size` as "128x32". Those left out keep their defaults.
  static AbinetConfig from(const Config& config);
  Config to_config() const;

  /// Class 0 ends a word, and the alphabet's characters follow.
  int64_t classes() const;

  /// The longest word, and its end.
  int64_t positions() const { return max_length + 1; }

  /// Of the transformers.
  int64_t width() const { return stage_widths.back(); }

  TensorType input_type(int64_t batch) const {
    return {DType::F32, {batch, 3, size.height, size.width}};
  }

  /// Of the ResNet's result.
  ImageSize feature_size() const;

  std::string alphabet = "abcdefghijklmnopqrstuvwxyz1234567890";
  int64_t max_length = 25;
  ImageSize size = {128, 32};

  int64_t stem_width = 32;
  std::vector<int64_t> stage_widths = {32, 64, 128, 256, 512};
  std::vector<int64_t> stage_depths = {3, 4, 6, 6, 3};
  std::vector<int64_t> stage_strides = {2, 1, 2, 1, 1};
  int64_t key_width = 64;  ///< Of the U-Net that makes the position attention's keys.

  int64_t num_attention_heads = 8;
  int64_t intermediate_size = 2048;
  int64_t vision_layers = 3;
  int64_t language_layers = 4;
  int64_t rounds = 3;  ///< How often the language model corrects the reading.
  double dropout = 0.1;
};

}  // namespace sfumato
