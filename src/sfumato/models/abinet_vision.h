#pragma once

#include "sfumato/models/abinet_transformer.h"

namespace sfumato {

/// A ResNet, a transformer over its pixels, and for each position in the word a query that finds
/// its character among them.
class AbinetVision {
 public:
  AbinetVision(const Weights& weights, const AbinetConfig& config);

  /// From normalised pictures [N, 3, H, W] to features [N, positions, D].
  Tensor operator()(const Tensor& pictures) const;

 private:
  struct NormedConv {
    explicit operator bool() const { return static_cast<bool>(conv); }
    Tensor operator()(const Tensor& x) const { return norm(conv(x)); }

    Conv2d conv;
    BatchNorm norm;
  };

  struct Block {
    Block(const Weights& weights, int64_t in, int64_t out, int64_t stride);
    Tensor operator()(const Tensor& x) const;

    ModulePath path;
    NormedConv first, second, shortcut;
  };

  /// A U-Net, through which each pixel's key knows of the whole word.
  struct Keys {
    Keys(const Weights& weights, const AbinetConfig& config);
    Tensor operator()(const Tensor& features) const;

    std::vector<NormedConv> down, up;
  };

  ModulePath path_;
  NormedConv stem_;
  std::vector<Block> blocks_;
  Tensor pixel_positions_;
  Dropout dropout_;
  std::vector<AbinetLayer> layers_;
  Keys keys_;
  Tensor word_positions_;
  Linear query_;
};

}  // namespace sfumato
