#include "sfumato/ocr/training.h"

#include "support/scratch.h"

namespace sfumato::ocr {
namespace {

TEST(OcrTrainingRequest, BoundsTheBatchesInAStep) {
  TrainingRequest request;
  request.data.emplace_back("words");
  request.output = "run";
  request.accumulation = 65536;
  EXPECT_NO_THROW(request.check());
  ++request.accumulation;
  EXPECT_REFUSAL(request.check(), "--accumulate must be at most 65536");
}

}  // namespace
}  // namespace sfumato::ocr
