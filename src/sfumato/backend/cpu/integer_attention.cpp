// Attention and its gradient in Int16. Keys and values are rounded once, as left operands. Queries
// and weights are the right ones, with a scale for each query in each block.

#include "sfumato/backend/cpu/attention_heads.h"
#include "sfumato/backend/cpu/simd/integer_columns.h"

namespace sfumato::cpu {
namespace {

using simd::IntegerRows;
using simd::Word;

constexpr int64_t kKeys = simd::kMostRoundedRows;

constexpr int64_t words_for(int64_t depth) { return round_up(depth, kPanel) / 2; }

/// Blocks are rounded where they lie.
simd::Words words_in(Strips block) { return {reinterpret_cast<Word*>(block.data), block.stride}; }

/// Copies rows so that they fill only the first size / 2 words: what is left after the last whole
/// panel is shared out between its two strips.
void spread(const HeadRows<const float>& rows, Strips target) {
  const int64_t whole = rows.size / kPanel * kPanel;
  const int64_t half = (rows.size - whole) / 2;
  simd::copy_to_strips(rows.data, rows.stride, rows.count, whole, target);
  for (int64_t part = 0; half > 0 && part < 2; ++part) {
    simd::copy_to_strips(rows.data + whole + part * half, rows.stride, rows.count, half,
                         target.from(0, whole + part * kStrip));
  }
}

/// The columns of a block, with zeros to the end of the last panel.
void to_panels(const HeadRows<const float>& rows, Strips staging, Strips columns) {
  std::fill_n(columns.at(0, round_up(rows.count, kPanel) - kStrip), columns.stride, 0.F);
  rows.to_columns(staging, columns);
}

struct IntegerHeads : Heads {
  /// Keys or values as rows, to be multiplied along the head's size. As with IntegerWeights, each
  /// channel's scale moves into the other operand.
  struct ByKey {
    size_t input;
    int64_t size;
    int64_t matrix_size;
    Workspace::Shared<float> scales;  ///< For each head, a row of them and one of their inverses.
    Workspace::Shared<Word> matrices;

    int64_t padded() const { return round_up(size, kPanel); }
    float* scales_of(const Arguments& arguments, int64_t head) const {
      return scales.in(arguments) + 2 * head * padded();
    }
  };

  /// Keys or values transposed, a matrix for each block of keys.
  struct ByChannel {
    size_t input;
    int64_t size;
    int64_t matrix_size;
    Workspace::Shared<Word> matrices;
  };

  /// A block of queries or their like, as the right operand of a ByKey.
  struct Columns {
    simd::Words words;
    PerQuery scales{};
  };

  using Heads::Heads;

  ByKey by_key(size_t input, int64_t size) {
    const int64_t matrix_size = IntegerRows::size(keys, words_for(size));
    return {input, size, matrix_size, workspace.shared(2 * count * round_up(size, kPanel)),
            workspace.shared<Word>(count * matrix_size)};
  }

  ByChannel by_channel(size_t input, int64_t size) {
    const int64_t matrix_size = IntegerRows::size(size, words_for(kKeys));
    return {input, size, matrix_size, workspace.shared<Word>(count * key_blocks * matrix_size)};
  }

  IntegerRows matrix(const ByKey& of, const Arguments& arguments, int64_t head, int64_t key) const {
    return IntegerRows::in(of.matrices.in(arguments) + head * of.matrix_size, keys).from(key);
  }

  IntegerRows matrix(const ByChannel& of, const Arguments& arguments, int64_t head,
                     int64_t key) const {
    return IntegerRows::in(
        of.matrices.in(arguments) + (head * key_blocks + key / kKeys) * of.matrix_size, of.size);
  }

  void weigh_channels(const ByKey& of, const Arguments& arguments, int64_t head, int thread) const {
    const auto all = rows(arguments.input(of.input), head, keys, of.size);
    float* sums = staging.in(arguments, thread).data;
    std::fill_n(sums, of.size, simd::kLeastSquares);
    for (int64_t key = 0; key < keys; ++key) {
      const float* row = all.row(key);
#pragma omp simd
      for (int64_t i = 0; i < all.size; ++i) sums[i] += row[i] * row[i];
    }
    float* scales = of.scales_of(arguments, head);
    spread({sums, 0, 1, of.size}, {scales, kStrip});
    for (int64_t i = 0; i < of.padded(); ++i) {
      scales[i] = std::sqrt(scales[i]);
      scales[of.padded() + i] = scales[i] > 0 ? 1 / scales[i] : 0;
    }
  }

  /// Rounds all keys and values, in the forms that a kernel takes.
  void round_operands(const Arguments& arguments, std::span<const ByKey> as_rows,
                      const ByChannel& transposed) const {
    threads.each(count, [&](int64_t head, int thread) {
      for (const ByKey& of : as_rows) weigh_channels(of, arguments, head, thread);
    });
    threads.each(count * key_blocks, [&](int64_t task, int thread) {
      const int64_t head = task / key_blocks;
      const int64_t key = task % key_blocks * kKeys;
      const int64_t height = std::min(kKeys, keys - key);
      const auto block_of = [&](const auto& of) {
        return rows(arguments.input(of.input), head, keys, of.size).part(key, kKeys);
      };
      const Strips staged = staging.in(arguments, thread);
      for (const ByKey& of : as_rows) {
        spread(block_of(of), staged);
        simd::round_rows({staged, height, of.padded(), of.scales_of(arguments, head) + of.padded(),
                          matrix(of, arguments, head, key)});
      }
      const Strips columns = staged_columns.in(arguments, thread);
      to_panels(block_of(transposed), staged, columns);
      simd::round_rows({columns, transposed.size, round_up(height, kPanel), ones.data(),
                        matrix(transposed, arguments, head, key)});
    });
  }

  Columns to_columns(const HeadRows<const float>& block, const ByKey& partner, Strips target,
                     const Arguments& arguments, int64_t head, int thread) const {
    const Strips staged = staging.in(arguments, thread);
    const auto rounded = IntegerRows::in(rounded_rows.in(arguments, thread), block.count);
    spread(block, staged);
    simd::round_rows(
        {staged, block.count, partner.padded(), partner.scales_of(arguments, head), rounded});
    simd::transpose({rounded.words.data, DType::F32, rounded.words.stride}, block.count,
                    words_for(block.size), target);
    Columns columns{words_in(target)};
    for (int64_t i = 0; i < block.count; ++i) columns.scales[i] = rounded.scales[i].scale;
    return columns;
  }

  /// The product [keys, queries] of a block of keys and a block of queries.
  simd::IntegerProduct along_channels(const ByKey& of, const Columns& columns, Strips target,
                                      const Arguments& arguments, int64_t head, int64_t key,
                                      int64_t width) const {
    return {matrix(of, arguments, head, key),
            columns.words,
            {columns.scales.data(), kStrip},
            target,
            std::min(kKeys, keys - key),
            width,
            of.size / 2};
  }

  /// Adds the product [channels, queries] of a block of keys and their rounded weights.
  void add_along_keys(const ByChannel& of, const Columns& weights, Strips target,
                      const Arguments& arguments, int64_t head, int64_t key, int64_t width) const {
    simd::multiply_integers({matrix(of, arguments, head, key),
                             weights.words,
                             {weights.scales.data(), kStrip},
                             target,
                             of.size,
                             width,
                             words_for(std::min(kKeys, keys - key)),
                             /*accumulate=*/key > 0});
  }

  int64_t key_blocks = ceil_div(keys, kKeys);
  int64_t query_blocks = ceil_div(queries, kQueries);
  int64_t largest_size = std::max(key_size, value_size);
  std::vector<float> ones = std::vector<float>(kKeys, 1);
  Scratch staging = scratch(kKeys, round_up(largest_size, kPanel));
  Scratch staged_columns = scratch(largest_size, kKeys);
  Scratch query_words = scratch(words_for(key_size), kQueries);
  Scratch scores = scratch(kKeys, kQueries);
  Workspace::PerThread<Word> rounded_rows =
      workspace.per_thread<Word>(IntegerRows::size(std::max(kQueries, largest_size),
                                                   words_for(std::max(kQueries, largest_size))),
                                 threads);
};

struct Forward : IntegerHeads {
  explicit Forward(const Node& node) : IntegerHeads(node) {
    workspace.limit_to(count * std::max(key_blocks, query_blocks));
  }

  void run(const Arguments& arguments) const {
    round_operands(arguments, {&key_rows, 1}, value_columns);
    threads.each(count * query_blocks, [&](int64_t task, int thread) {
      attend(arguments, task / query_blocks, task % query_blocks * kQueries, thread);
    });
  }

  void attend(const Arguments& arguments, int64_t head, int64_t query, int thread) const {
    const auto source = block(arguments.input(0), head, query, key_size);
    const Columns q =
        to_columns(source, key_rows, query_words.in(arguments, thread), arguments, head, thread);
    const Strips block_scores = scores.in(arguments, thread);
    const Strips output = staged_columns.in(arguments, thread);
    Columns weights{words_in(block_scores)};
    Running running;
    for (int64_t key = 0; key < keys; key += kKeys) {
      const simd::IntegerProduct product =
          along_channels(key_rows, q, block_scores, arguments, head, key, source.count);
      simd::multiply_integers(product);
      simd::rounded_softmax_block(
          {block_scores, product.rows, source.count, score_factor(), running.maxima.data(),
           running.sums.data(), output, key > 0 ? value_size : 0},
          weights.scales.data());
      add_along_keys(value_columns, weights, output, arguments, head, key, source.count);
    }
    // A query or key that is not finite shows in the query's scale.
    for (int64_t i = 0; i < source.count; ++i) running.sums[i] += 0 * q.scales[i];
    finish(arguments, head, query, running, output, staging.in(arguments, thread));
  }

  ByKey key_rows = by_key(1, key_size);
  ByChannel value_columns = by_channel(2, value_size);
};

/// A task is a whole head, so the sums over its queries need no locks and have one order. Where
/// that would leave threads idle, it is a part of a head, with a slab of sums of its own.
struct Gradient : IntegerHeads {
  explicit Gradient(const Node& node) : IntegerHeads(node) {
    workspace.limit_to(count * std::max(key_blocks, parts));
  }

  void run(const Arguments& arguments) const {
    round_operands(arguments, operand_rows, key_columns);
    threads.each(count * parts, [&](int64_t task, int thread) {
      const int64_t slab = parts > 1 ? task : thread;
      const Share blocks(query_blocks, parts, task % parts);
      for (int64_t i = blocks.begin; i < blocks.end; ++i) {
        pull_back(arguments, task / parts, i * kQueries, {slab, i > blocks.begin}, thread);
      }
      for (int64_t key = 0; parts == 1 && key < keys; key += kKeys) {
        write_sums(arguments, task, key, slab, thread);
      }
    });
    threads.each(parts > 1 ? count * key_blocks : 0, [&](int64_t task, int thread) {
      const int64_t head = task / key_blocks;
      write_sums(arguments, head, task % key_blocks * kKeys, head * parts, thread);
    });
  }

  /// The gradients of a block of keys and values, from the slabs of the head's parts.
  void write_sums(const Arguments& arguments, int64_t head, int64_t key, int64_t slab,
                  int thread) const {
    for (const auto& [output, sums] : {std::pair(1, &dk_columns), std::pair(2, &dv_columns)}) {
      const auto target = rows(arguments.output(output), head, keys, sums->rows).part(key, kKeys);
      const Strips total = sums->in(arguments, slab).from(0, key);
      for (int64_t part = 1; part < parts; ++part) {
        simd::map(Fn::Add, {total.data, sums->in(arguments, slab + part).at(0, key)},
                  strips_size(sums->rows, target.count), total.data);
      }
      target.from_columns(total, staging.in(arguments, thread));
    }
  }

  struct Sums {
    int64_t slab;
    bool are_begun;
  };

  void pull_back(const Arguments& arguments, int64_t head, int64_t query, Sums key_sums,
                 int thread) const {
    const auto own = [&](const Scratch& matrix) { return matrix.in(arguments, thread); };
    const auto& [key_rows, value_rows] = operand_rows;
    const auto q_rows = block(arguments.input(0), head, query, key_size);
    const auto dy_rows = block(arguments.input(5), head, query, value_size);
    const Columns q = to_columns(q_rows, key_rows, own(query_words), arguments, head, thread);
    const Columns dy = to_columns(dy_rows, value_rows, own(dy_words), arguments, head, thread);
    to_panels(q_rows, own(staging), own(query_columns));
    to_panels(dy_rows, own(staging), own(dy_columns));
    const auto [log_sums, expectations] = statistics(arguments, head, query);
    const int64_t width = round_up(q_rows.count, kPanel);
    Columns p{words_in(own(scores))};
    Columns ds{words_in(own(score_gradients))};
    for (int64_t key = 0; key < keys; key += kKeys) {
      const int64_t height = std::min(kKeys, keys - key);
      simd::multiply_integers(
          along_channels(key_rows, q, own(scores), arguments, head, key, width));
      simd::multiply_integers(
          along_channels(value_rows, dy, own(score_gradients), arguments, head, key, width));
      simd::softmax_gradient_block({own(scores), own(score_gradients), height, width,
                                    log_sums.data(), expectations.data(), score_factor(),
                                    static_cast<float>(settings.scale)});
      simd::round_columns(own(scores), height, width, p.scales.data());
      simd::round_columns(own(score_gradients), height, width, ds.scales.data());
      add_along_keys(key_columns, ds, own(staged_columns), arguments, head, key, width);

      // The queries' scales now lie along the depth, so they move into the left operand.
      const auto add_along_queries = [&](const Scratch& left, const Columns& right,
                                         const Scratch& sums) {
        const auto rounded = IntegerRows::in(rounded_rows.in(arguments, thread), left.rows);
        const simd::Words turned = words_in(own(turned_words));
        simd::round_rows({own(left), left.rows, width, right.scales.data(), rounded});
        for (int64_t first = 0; first < height; first += kPanel) {
          simd::turn_words(right.words.from(first / 2, 0), width, turned.from(0, first));
        }
        simd::multiply_integers({rounded,
                                 turned,
                                 {ones.data(), kStrip},
                                 sums.in(arguments, key_sums.slab).from(0, key),
                                 left.rows,
                                 height,
                                 width / 2,
                                 key_sums.are_begun});
      };
      add_along_queries(query_columns, ds, dk_columns);
      add_along_queries(dy_columns, p, dv_columns);
    }
    block(arguments.output(0), head, query, key_size)
        .from_columns(own(staged_columns), own(staging));
  }

  int64_t parts = std::clamp<int64_t>(threads.count() / count, 1, query_blocks);
  std::array<ByKey, 2> operand_rows{by_key(1, key_size), by_key(2, value_size)};
  ByChannel key_columns = by_channel(1, key_size);
  Scratch dy_words = scratch(words_for(value_size), kQueries);
  Scratch query_columns = scratch(key_size, kQueries);
  Scratch dy_columns = scratch(value_size, kQueries);
  Scratch score_gradients = scratch(kKeys, kQueries);
  Scratch turned_words = scratch(words_for(kQueries), kKeys);
  Scratch dk_columns = scratch(key_size, round_up(keys, kPanel));
  Scratch dv_columns = scratch(value_size, round_up(keys, kPanel));
};

}  // namespace

std::optional<Kernel> integer_attention(const Node& node) {
  const auto& settings = node.attributes.as<op::Attention>();
  const auto suits = [](const Tensor& x) { return x.size(3) >= kStrip && x.size(3) % 2 == 0; };
  if (settings.masked || settings.causal || !suits(node.inputs[1]) || !suits(node.inputs[2]))
    return std::nullopt;
  return node.op == &op::attention ? kernel_of("attention int16", Forward(node))
                                   : kernel_of("attention gradient int16", Gradient(node));
}

}  // namespace sfumato::cpu
