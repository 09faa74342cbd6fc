// The most operations a second that this CPU does on values in registers: peak THREADS
//
// It prints a JSON object, by the name that --precision takes.

#include <algorithm>
#include <array>
#include <string>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cpu/precision.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/formats/config.h"

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/nanobenchmark.h>

HWY_BEFORE_NAMESPACE();
namespace sfumato::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Updates sums that are independent, and enough to hide the latency. Gives the operations done.
template <class Operand, class Tag, class Update>
double spin(Tag tag, const Update& update) {
  constexpr int kSums = 12;
  constexpr int kRepeats = 1 << 20;
  std::array<hn::Vec<Tag>, kSums> sums;
  // Unless each loop over them is unrolled, the sums are kept in memory.
#pragma GCC unroll kSums
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(tag, hwy::Unpredictable1() + i);
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
#pragma GCC unroll kSums
    for (int i = 0; i < kSums; ++i) {
      sums[i] = update(sums[i]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
      asm("" : "+v"(sums[i].raw));  // Else GCC keeps it as two types of vector, and spills.
#endif
    }
  }
#pragma GCC unroll kSums
  for (int i = 0; i < kSums; ++i) hwy::PreventElision(hn::GetLane(sums[i]));
  return 2.0 * kSums * kRepeats * static_cast<double>(hn::Lanes(hn::ScalableTag<Operand>()));
}

double multiply(Precision precision) {
  const hn::ScalableTag<float> floats;
  const hn::ScalableTag<int32_t> words;
  const hn::ScalableTag<int16_t> shorts;
  const hn::ScalableTag<uint8_t> bytes;
  const int one = hwy::Unpredictable1();
  if (precision == Precision::F32) {
    const auto half = hn::Set(floats, 0.5F * static_cast<float>(one));
    return spin<float>(floats, [&](auto sum) HWY_ATTR { return hn::MulAdd(sum, half, half); });
  }
  if (precision == Precision::Int16) {
    const auto factor = hn::Set(shorts, one);
    return spin<int16_t>(words, [&](auto sum) HWY_ATTR {
      auto odd = hn::Zero(words);
      sum = hn::ReorderWidenMulAccumulate(words, hn::BitCast(shorts, sum), factor, sum, odd);
      return hn::RearrangeToOddPlusEven(sum, odd);
    });
  }
  const auto factor = hn::Set(hn::ScalableTag<int8_t>(), one);
  return spin<int8_t>(words, [&](auto sum) HWY_ATTR {
    return hn::SumOfMulQuadAccumulate(words, hn::BitCast(bytes, sum), factor, sum);
  });
}

}  // namespace sfumato::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato {
namespace {

HWY_EXPORT(multiply);

double best_rate(Precision precision) {
  constexpr int kRuns = 20;
  const cpu::Threads threads;
  double best = 0;
  for (int run = 0; run < kRuns; ++run) {
    std::vector<double> done(threads.count());
    const Stopwatch watch;
    threads.each(threads.count(), [&](int64_t task, int /*thread*/) {
      done[task] = HWY_DYNAMIC_DISPATCH(multiply)(precision);
    });
    best = std::max(best, done.front() * threads.count() / watch.seconds());
  }
  return best;
}

}  // namespace
}  // namespace sfumato

int main(int count, char** words) try {
  using namespace sfumato;
  require(count == 2, "usage: peak THREADS");
  set_thread_count(std::stoi(words[1]));
  Config rates;
  for (const char* name : {"auto", "f32", "int8"}) {
    rates.set(name, best_rate(cpu_precision(parse_precision(name))));
  }
  fmt::println("{}", rates.to_json());
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
#endif
