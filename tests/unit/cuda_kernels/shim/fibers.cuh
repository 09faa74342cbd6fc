#pragma once

// The threads of a block as fibers. Each warp runs as far ahead of the others as barriers let it,
// and every other block runs its threads backwards, so a missing barrier gives a wrong result.

#include <string.h>
#include <ucontext.h>

struct Index {
  unsigned x, y, z;
};

inline Index threadIdx, blockIdx, blockDim, gridDim;

namespace fibers {

constexpr int kMostThreads = 256;
constexpr int kWarp = 32;

enum class State { Ready, AtShuffle, AtBarrier, Done };

struct Fiber {
  void* place[5];
  State state;
  bool started;
  alignas(16) char stack[64 << 10];
};

inline Fiber all[kMostThreads];
inline int current;
inline void* scheduler[5];
inline void (*kernel)(void**);
inline void** parameters;
inline unsigned long long offered[kWarp], exchanged[kWarp];

// swapcontext would make a system call at each switch.
[[gnu::noinline]] inline void jump(void** place) { __builtin_longjmp(place, 1); }

[[gnu::noinline]] inline void wait(State state) {
  all[current].state = state;
  if (__builtin_setjmp(all[current].place) == 0) jump(scheduler);
}

inline void work() {
  for (;; wait(State::Done)) kernel(parameters);
}

[[gnu::noinline]] inline void resume(int thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x, 0};
  if (__builtin_setjmp(scheduler) != 0) return;
  Fiber& fiber = all[thread];
  if (fiber.started) jump(fiber.place);
  fiber.started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack, .ss_flags = 0, .ss_size = sizeof(fiber.stack)};
  makecontext(&context, work, 0);
  setcontext(&context);
}

inline int lane() { return current % kWarp; }

template <class T>
T exchange(T value, int source) {
  memcpy(&offered[lane()], &value, sizeof(T));
  wait(State::AtShuffle);
  memcpy(&value, &exchanged[source], sizeof(T));
  return value;
}

/// Whether the threads all wait for the same thing.
inline bool agree(int first, int count) {
  for (int i = 1; i < count; ++i) {
    if (all[first + i].state != all[first].state) return false;
  }
  return true;
}

/// False if only some of the threads reach a barrier or a shuffle.
inline bool run_block(int threads, bool backwards) {
  do {
    for (int done = 0; done < threads; done += kWarp) {
      const int first = backwards ? threads - kWarp - done : done;
      do {
        for (int i = 0; i < kWarp; ++i) resume(first + (backwards ? kWarp - 1 - i : i));
        if (!agree(first, kWarp)) return false;
        memcpy(exchanged, offered, sizeof(offered));
      } while (all[first].state == State::AtShuffle);
    }
    if (!agree(0, threads)) return false;
  } while (all[0].state == State::AtBarrier);
  return true;
}

inline bool run_grid(void (*body)(void**), const unsigned* grid, const unsigned* block,
                     void** given, unsigned first_block) {
  kernel = body;
  parameters = given;
  gridDim = {grid[0], grid[1], 1};
  blockDim = {block[0], block[1], 1};
  for (unsigned y = 0; y < grid[1]; ++y) {
    for (unsigned x = first_block; x < grid[0]; ++x) {
      blockIdx = {x, y, 0};
      if (!run_block(block[0] * block[1], (x + y) % 2 == 1)) return false;
    }
  }
  return true;
}

}  // namespace fibers
