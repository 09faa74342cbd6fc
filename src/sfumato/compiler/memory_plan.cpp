#include <algorithm>

#include "sfumato/compiler/schedule.h"
#include "sfumato/core/device.h"

namespace sfumato {
namespace {

using Kind = Schedule::Block::Kind;

// Staging costs their size in memory, and a plan with more has kernels long enough to hide their
// launches.
constexpr int64_t kMostStagedBytes = int64_t{1} << 30;

bool is_passed(const Schedule::Block& block) {
  return block.kind == Kind::Input || block.kind == Kind::Output;
}

int64_t padded_bytes(const Schedule& schedule, const Schedule::Block& block) {
  return round_up(block.bytes,
                  schedule.device != nullptr ? Device::kAlignment : Buffer::kAlignment);
}

/// A block of the arena, needed from step `first` to step `last`.
struct Lifetime {
  Schedule::Block* block = nullptr;
  int64_t first = 0;
  int64_t last = 0;
  int64_t bytes = 0;

  int64_t start() const { return block->position; }
  int64_t end() const { return start() + bytes; }
};

std::vector<Lifetime> arena_lifetimes(Schedule& schedule) {
  std::vector<Lifetime> lifetimes(schedule.blocks.size());
  for (int64_t time = 0; time < std::ssize(schedule.steps); ++time) {
    const Schedule::Step& step = schedule.steps[time];
    for (const Schedule::Address& input : step.inputs) lifetimes[input.block].last = time;
    for (const int output : step.outputs)
      lifetimes[output] = {&schedule.blocks[output], time, time};
    lifetimes[step.workspace] = {&schedule.blocks[step.workspace], time, time};
  }
  for (size_t index = 0; index < lifetimes.size(); ++index) {
    Schedule::Block& block = schedule.blocks[index];
    Lifetime& life = lifetimes[index];
    life.block = &block;
    if (block.kind == Kind::Output) life.last = std::ssize(schedule.steps);
    if (block.kind == Kind::Scratch || (schedule.staged && is_passed(block))) {
      life.bytes = padded_bytes(schedule, block);
    }
  }
  std::erase_if(lifetimes, [](const Lifetime& life) { return life.bytes == 0; });
  return lifetimes;
}

}  // namespace

void plan_memory(Schedule& schedule) {
  int64_t passed = 0;
  for (const Schedule::Block& block : schedule.blocks) passed += is_passed(block) ? block.bytes : 0;
  schedule.staged = schedule.device != nullptr && passed <= kMostStagedBytes;

  // Largest first, each at the lowest offset that is free for all of its life.
  std::vector<Lifetime> lifetimes = arena_lifetimes(schedule);
  std::ranges::stable_sort(lifetimes, std::greater(), [](auto& life) { return life.block->bytes; });
  std::vector<Lifetime> placed;  // By offset.
  for (const Lifetime& life : lifetimes) {
    for (const Lifetime& other : placed) {
      if (other.last < life.first || life.last < other.first) continue;
      if (life.end() <= other.start()) break;
      life.block->position = std::max(life.start(), other.end());
    }
    placed.insert(std::ranges::upper_bound(placed, life.start(), {}, &Lifetime::start), life);
    schedule.arena_bytes = std::max(schedule.arena_bytes, life.end());
  }

  for (Schedule::Block& block : schedule.blocks) {
    if (block.kind != Kind::Hoisted) continue;
    block.position = schedule.hoisted_bytes;
    schedule.hoisted_bytes += padded_bytes(schedule, block);
  }
}

}  // namespace sfumato
