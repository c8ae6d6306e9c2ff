#include "encoder_layer.hpp"

#include <cmath>
#include <stdexcept>

using namespace spgrad;

CsrTensor load_pruned(const std::filesystem::path& checkpoint, const std::string& name,
                      double sparsity) {
  const CsrTensor weight = load_csr(checkpoint, name, DType::float32);
  const auto elements = static_cast<double>(weight.shape()[0] * weight.shape()[1]);
  return prune(weight, TopK{std::llround(elements * (1 - sparsity))});
}

// Reads the parts under the names that Hugging Face's BERT models give them.
class EncoderLayer::Loader {
 public:
  Loader(const std::filesystem::path& checkpoint, const EncoderSettings& settings)
      : checkpoint_(checkpoint), settings_(settings) {}

  std::int64_t heads() const { return settings_.heads; }

  Linear linear(const std::string& name) const {
    return frozen(matrix(name), vector(name + ".bias"));
  }

  Norm norm(const std::string& name) const {
    return {vector(name + ".weight").to(settings_.dtype),
            vector(name + ".bias").to(settings_.dtype)};
  }

  // One product is faster than three, and the scores' scale costs nothing as part of the queries.
  Linear queries_keys_values(const std::string& name) const {
    const CsrTensor queries = matrix(name + ".query");
    const std::int64_t features = queries.shape()[0];
    if (heads() < 1 || features % heads() != 0) {
      throw std::invalid_argument("the number of heads must divide the " +
                                  std::to_string(features) + " features");
    }
    const double scale = std::sqrt(static_cast<double>(heads()) / static_cast<double>(features));
    return frozen(bmat({{queries * scale}, {matrix(name + ".key")}, {matrix(name + ".value")}}),
                  cat({vector(name + ".query.bias") * scale, vector(name + ".key.bias"),
                       vector(name + ".value.bias")}));
  }

 private:
  CsrTensor matrix(const std::string& name) const {
    return load_pruned(checkpoint_, settings_.prefix + name + ".weight", settings_.sparsity);
  }
  Tensor vector(const std::string& name) const {
    return load_dense(checkpoint_, settings_.prefix + name, DType::float32);
  }
  Linear frozen(const CsrTensor& weight, const Tensor& bias) const {
    return {freeze(weight.to(settings_.dtype)), bias.to(settings_.dtype)};
  }

  const std::filesystem::path& checkpoint_;
  const EncoderSettings& settings_;
};

EncoderLayer::EncoderLayer(const std::filesystem::path& checkpoint, const EncoderSettings& settings)
    : EncoderLayer(Loader(checkpoint, settings)) {}

EncoderLayer::EncoderLayer(const Loader& load)
    : heads_(load.heads()),
      queries_keys_values_(load.queries_keys_values("attention.self")),
      attention_output_(load.linear("attention.output.dense")),
      attention_norm_(load.norm("attention.output.LayerNorm")),
      widen_(load.linear("intermediate.dense")),
      narrow_(load.linear("output.dense")),
      output_norm_(load.norm("output.LayerNorm")) {}

// A sparse product works on a row for each feature. Giving the result that layout spares this
// product, and the next, a transposition.
Tensor EncoderLayer::Linear::by_feature(const Tensor& x, Activation activation) const {
  Tensor y = empty({weight.shape()[0], x.shape()[0]}, {x.dtype(), x.device()}).transpose();
  linear_out(y, x, weight, bias, activation);
  return y;
}

Tensor EncoderLayer::operator()(const Tensor& x) const {
  const InferenceMode inference;
  const std::int64_t tokens = x.shape()[0];
  const Tensor parts = queries_keys_values_.by_feature(x, Activation::none)
                           .reshape({tokens, 3, heads_, features() / heads_})
                           .permute({1, 2, 0, 3});
  const Tensor queries = parts.select(0, 0);
  const Tensor keys = parts.select(0, 1).transpose();
  const Tensor values = parts.select(0, 2);

  // From here on the tokens are independent, so they go in blocks that stay in the cache.
  constexpr std::int64_t block = 64;
  std::vector<Tensor> results;
  for (std::int64_t first = 0; first < tokens; first += block) {
    // Every token attends to every other, so this part is dense.
    const Tensor weights = softmax(matmul(queries.slice(1, first, first + block), keys));
    const Tensor heads = matmul(weights, values).transpose(0, 1).reshape({-1, features()});
    results.push_back(feed_forward(x.slice(0, first, first + block), heads));
  }
  return cat(results);
}

Tensor EncoderLayer::feed_forward(const Tensor& x, const Tensor& heads) const {
  constexpr double eps = 1e-12;  // as BERT was trained
  const Tensor attended = linear(heads, attention_output_.weight, attention_output_.bias);
  const Tensor h = layer_norm(x + attended, attention_norm_.weight, attention_norm_.bias, eps);
  const Tensor fed = linear(widen_.by_feature(h, Activation::gelu), narrow_.weight, narrow_.bias);
  return layer_norm(h + fed, output_norm_.weight, output_norm_.bias, eps);
}
