// A layer of a BERT-style transformer encoder, with its weights pruned and frozen for serving.
#pragma once

#include <cstdint>
#include <filesystem>
#include <spgrad/spgrad.hpp>
#include <string>

struct EncoderSettings {
  std::string prefix = "encoder.layer.0.";  // of the layer's names in the checkpoint
  std::int64_t heads = 12;
  double sparsity = 0.9;  // the share of each weight, smallest first, that is dropped
  spgrad::DType dtype = spgrad::DType::float32;
};

// The weight `name`, pruned by magnitude.
spgrad::CsrTensor load_pruned(const std::filesystem::path& checkpoint, const std::string& name,
                              double sparsity);

// It is immutable, so any number of threads may call it.
class EncoderLayer {
 public:
  EncoderLayer(const std::filesystem::path& checkpoint, const EncoderSettings& settings);

  // From [tokens, features] to the same shape, for one token or more.
  spgrad::Tensor operator()(const spgrad::Tensor& x) const;

  std::int64_t features() const { return attention_output_.weight.shape()[0]; }

 private:
  struct Linear {
    spgrad::Tensor by_feature(const spgrad::Tensor& x, spgrad::Activation activation) const;

    spgrad::FrozenMatrix weight;
    spgrad::Tensor bias;
  };
  struct Norm {
    spgrad::Tensor weight, bias;
  };
  class Loader;

  explicit EncoderLayer(const Loader& load);
  spgrad::Tensor feed_forward(const spgrad::Tensor& x, const spgrad::Tensor& heads) const;

  std::int64_t heads_;
  Linear queries_keys_values_, attention_output_;
  Norm attention_norm_;
  Linear widen_, narrow_;
  Norm output_norm_;
};
