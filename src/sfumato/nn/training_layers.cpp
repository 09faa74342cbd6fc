#include "sfumato/nn/training_layers.h"

#include "sfumato/ops/attention.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato {

BatchNorm::BatchNorm(const Weights& weights, int64_t channels, double epsilon, double momentum)
    : path_(weights.path()),
      weight_(weights.get("weight", {channels}, Init::constant(1))),
      bias_(weights.get("bias", {channels}, Init::constant(0))),
      running_{weights.state("running_mean", {channels}, Init::constant(0)),
               weights.state("running_var", {channels}, Init::constant(1))},
      epsilon_(epsilon),
      momentum_(momentum) {
  require(channels > 0 && momentum >= 0 && momentum <= 1,
          "{} needs a channel and a momentum of 0 to 1, not {} and {}", locate("batch norm", path_),
          channels, momentum);
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const Scope scope(path_);
  const bool follows_batch = TrainingMode::is_on() && !running_.mean.is_frozen();
  const ChannelStatistics statistics =
      follows_batch ? pooled(batch_statistics(x)) : running_.value();
  Tensor y = batch_norm(x, statistics, weight_.value(), bias_.value(), epsilon_);
  const int64_t count = x.element_count() / x.size(1) * SharedBatch::ranks();
  if (follows_batch) running_.update(statistics, count, momentum_);
  return y;
}

Dropout::Dropout(double rate) : rate_(rate) {
  require(rate >= 0 && rate <= 1, "dropout needs a rate of 0 to 1, not {}", rate);
}

Tensor Dropout::operator()(const Tensor& x) const {
  return drops() ? dropout(x, rate_, TrainingMode::next_stream()) : x;
}

Tensor Dropout::attention(const Tensor& query, const Tensor& key, const Tensor& value,
                          const Tensor& mask) const {
  AttentionOptions options{.mask = mask};
  if (drops()) {
    options.dropout = rate_;
    options.random = TrainingMode::next_stream();
  }
  return sfumato::attention(query, key, value, options);
}

}  // namespace sfumato
