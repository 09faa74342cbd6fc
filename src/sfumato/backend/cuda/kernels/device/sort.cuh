#pragma once

#include "teams.cuh"

// A stable merge sort of each row, in which every element works out its own next place. It also
// serves scatters: a result finds its terms side by side, and adds them in their order.

namespace sfumato::cuda::device {

struct alignas(16) Entry {
  i64 key;
  i64 place;

  DEVICE bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }
};

/// An integer that sorts as x does, with NaN last and both zeros equal.
template <class T>
DEVICE i64 key_of(T x) {
  if constexpr (kReal<Wide<T>>) {
    const auto value = convert<f64>(x);
    if (value != value) return kLargest;
    const i64 magnitude = bit_cast<i64>(value) & kLargest;
    return value < 0 ? -magnitude : magnitude;
  } else {
    return widen(x);
  }
}

/// How many of `count` sorted entries come before `entry`.
DEVICE i64 rank_among(const Entry* entries, i64 count, const Entry& entry) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = (low + count) >> 1;
    if (entries[middle] < entry) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// In both stages each row is a run, and each pack one element.

/// Sorts each kFirstSortedRun elements, by counting. `flip` is 0, or all ones to sort downwards.
template <class T>
KERNEL start_sort(Runs rows, i64 flip, Rows<T> x, Entry* sorted) {
  if (thread_number() >= rows.packs) return;
  const i64 number = thread_number() / rows.by_packs_in_run;
  const i64 place = thread_number() - number * rows.length;
  const Row<T> row = x[number];
  const Entry own{key_of(row[place]) ^ flip, place};
  const i64 start = place & -i64{kFirstSortedRun};
  i64 rank = start;
  for (i64 i = start; i < least(start + kFirstSortedRun, rows.length); ++i) {
    rank += Entry{key_of(row[i]) ^ flip, i} < own;
  }
  sorted[number * rows.length + rank] = own;
}

/// Merges sorted stretches of `width` elements, a power of two, in pairs.
template <class Item>
KERNEL merge(Runs rows, i64 width, const Item* from, Item* to) {
  if (thread_number() >= rows.packs) return;
  const i64 row = thread_number() / rows.by_packs_in_run * rows.length;
  const i64 place = thread_number() - row;
  const Item own = from[row + place];
  const i64 partner = least((place & -width) ^ width, rows.length);
  const i64 before = rank_among(from + row + partner, least(width, rows.length - partner), own);
  to[row + (place & ~width) + before] = own;
}

/// Each result starts as zero, and takes in the values whose indices name its `coordinate`.
/// `indices` gives its row of `count` sorted ones.
template <class Total, int N, class X, class Y>
KERNEL scatter(Runs runs, Choice choice, i64 count, Indexer coordinate, i32* fault, Strided<X> x,
               Strided<Entry> indices, Strided<Y> y) {
  const Span span = span_of<N>(thread_number(), runs);
  if (span.count == 0) return;
  const Entry* const row = &indices[span.first];
  const i64 index = offset_of(span.first, coordinate);
  if (index == 0 && count > 0 && (row[0].key < 0 || row[count - 1].key >= choice.length)) {
    *fault = kBadIndex;
  }
  Total totals[N] = {};
#pragma unroll 1
  for (i64 term = rank_among(row, count, {index, 0}); term < count && row[term].key == index;
       ++term) {
    add_each(totals, x.template load<N>(span, row[term].place * choice.stride));
  }
  Pack<Y, N> results;
#pragma unroll
  for (int i = 0; i < N; ++i) results.set(i, totals[i].value);
  y.store(span, results);
}

}  // namespace sfumato::cuda::device
