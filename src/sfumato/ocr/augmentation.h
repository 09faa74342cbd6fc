#pragma once

#include "sfumato/formats/image.h"
#include "sfumato/formats/image_size.h"

namespace sfumato::ocr {

/// A picture stretched to `size`, and perhaps changed as a camera might: half are turned, sheared
/// or tilted, a quarter are blurred and noisy, and a quarter change colour. The whole word stays in
/// view. `strength`, from 0 to 1, scales how far each change may go.
///
/// It is a pure function of the seed and of the sample's number in the run.
Image augment(const Image& picture, ImageSize size, double strength, uint64_t seed, int64_t sample);

}  // namespace sfumato::ocr
