#include "solvers/matrix_free/users_operator.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <spgrad/dense_ops.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/functions.hpp>

#include "autograd/engine/node.hpp"
#include "autograd/engine/one_process.hpp"
#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

// Enough that among millions of rows of one size, the estimates stay within `chance_spread`.
constexpr std::int64_t probe_count = 5;
constexpr double chance_spread = 256;

constexpr double rounding_slack(DType dtype) { return dtype == wide_dtype(dtype) ? 1e-6 : 1e-3; }

Tensor owned_copy(const View& x, Options options) {
  Tensor copy = raw::allocate(x.shape, options);
  backend_of(copy).copy(view_of(copy), x);
  return copy;
}

class ForwardAction final : public KrylovOperator {
 public:
  ForwardAction(const UsersFunction& function, Options options)
      : function_(function), options_(options) {}

  void apply(const View& out, const View& x) override {
    const NoGrad unrecorded;
    const Tensor y = function_(owned_copy(x, options_));
    backend_of(y).copy(out, view_of(y));
  }

 private:
  const UsersFunction& function_;
  Options options_;
};

// A linear function's graph is the same at every point, so one serves all products of a width.
class AdjointAction final : public KrylovOperator {
 public:
  AdjointAction(const UsersFunction& function, Options options)
      : function_(function), options_(options) {}

  void apply(const View& out, const View& x) override {
    const ForcedMode recording(Mode::grad);
    if (!graph_ || graph_->point.shape() != x.shape) {
      const Tensor point = raw::filled(x.shape, options_).requires_grad_();
      graph_ = {point, function_(point.clone())};
    }
    const Tensor y = graph_->output.requires_grad()
                         ? grad(graph_->output, {graph_->point}, owned_copy(x, options_),
                                {.retain_graph = true})[0]
                         : raw::filled(x.shape, options_);
    backend_of(y).copy(out, view_of(y));
  }

 private:
  struct Graph {
    Tensor point, output;
  };

  const UsersFunction& function_;
  Options options_;
  std::optional<Graph> graph_;
};

double norm_of(const Tensor& host) { return norm(column_of(raw::contiguous(host))); }

Tensor inner_products(const Tensor& x, const Tensor& y) { return matmul(conj(x).transpose(), y); }

// From its products with the probes.
std::shared_ptr<HostVector<double>> estimate_row_sizes(const Tensor& products) {
  const Tensor lengths = spgrad::norm(products, 1) / std::sqrt(probe_count);
  const Column estimates = column_of(lengths);
  auto sizes = std::make_shared<HostVector<double>>(estimates.begin(), estimates.end());
  const auto [least, most] = std::ranges::minmax(estimates);
  if (most <= chance_spread * least)
    std::ranges::fill(*sizes, norm(estimates) / std::sqrt(estimates.size()));
  return sizes;
}

}  // namespace

UsersFunction::UsersFunction(const LinearOperator& a, bool copies) : apply_(a.apply) {
  for (const Tensor& parameter : a.parameters) {
    constants_.push_back(copies ? parameter.detach().clone() : parameter.detach());
  }
}

Tensor UsersFunction::operator()(const Tensor& x, const std::vector<Tensor>& parameters) const {
  Tensor y = [&] {
    const OneProcess alone;
    const OpScope users = OpScope::suspended();
    return apply_(x, parameters);
  }();
  check_alike(y, x);
  if (y.shape() != x.shape()) {
    fail<ShapeError>("the operator returned shape {}; return its argument's, {}", y.shape(),
                     x.shape());
  }
  return y;
}

UsersOperator::UsersOperator(UsersFunction function, std::int64_t rows, Options where,
                             std::int64_t widest, std::optional<double> tolerance)
    : SystemOperator(rows, where, "the operator"),
      function_(std::move(function)),
      widest_(widest),
      slack_(std::max(rounding_slack(where.dtype), 10 * tolerance.value_or(0))) {
  if (thread_mode == Mode::grad) {
    const std::uint64_t first = Node::next_number();
    const Tensor output = function_(raw::filled({size, 1}, options));
    captures_graph_ = output.requires_grad() && leads_outside({output, first}, {});
  }

  const NoGrad unrecorded;
  const Tensor x = probes();
  const auto mixed = [](const Tensor& block) {
    const Scalar factor = is_complex(block.dtype()) ? Scalar(std::complex(0.0, 1.0)) : Scalar(-1.0);
    return block.slice(1, 0, 1) + block.slice(1, 1, 2) * factor;
  };
  const Tensor all = multiply(cat({x, mixed(x)}, 1), false);
  if (const auto place = find_not_finite(column_of(all))) {
    fail<SolveError>(
        "the operator gives {} in row {} for a finite vector; replace every NaN and infinity in it",
        column_of(all)[*place], *place / (std::ssize(column_of(all)) / size));
  }
  const Tensor y = all.slice(1, 0, probe_count);
  response_ = norm_of(y);
  const double defect = norm_of(all.slice(1, probe_count, probe_count + 1) - mixed(y));
  if (defect > slack_ * response_) {
    fail<SolveError>(
        "the operator is not linear: on a combination of two vectors it is off by {:.1e} of its "
        "results; make it linear in each column of x alone, or use find_root",
        defect / response_);
  }
  form_ = inner_products(x, y);
  row_sizes_[0].get([&] { return estimate_row_sizes(y); });
}

Tensor UsersOperator::probes() const {
  // Drawn in the operator's dtype, so that it gets them as they are.
  return raw::as_dtype(randn({size, probe_count}, 1, {options.dtype, Device::cpu()}),
                       wide_dtype(options.dtype));
}

Tensor UsersOperator::multiply(const Tensor& x, bool adjoint) const {
  const auto product = action(adjoint, options.dtype);
  const Tensor y = raw::allocate(x.shape(), options_of(x));
  for (std::int64_t left = 0; left < x.shape()[1]; left += widest_) {
    const Tensor some =
        raw::on_device(raw::copy(x.slice(1, left, left + widest_), options.dtype), options.device);
    product->apply(view_of(some), view_of(some));
    backend_of(y).copy(view_of(y.slice(1, left, left + widest_)),
                       view_of(raw::on_device(some, Device::cpu())));
  }
  return y;
}

// Between that and Xᴴ A X, relative to the products.
double UsersOperator::disagreement(const Tensor& form) const {
  const double difference = norm_of(form - form_.value());
  return difference == 0 ? 0 : difference / response_;
}

std::optional<std::string> UsersOperator::why_not_hermitian() const {
  const double asymmetry = disagreement(conj(form_.value()).transpose());
  if (asymmetry <= slack_) return std::nullopt;
  return fmt::format("the operator is not {}: it differs from its adjoint by {:.1e} of its results",
                     is_complex(options.dtype) ? "Hermitian" : "symmetric", asymmetry);
}

void UsersOperator::check_adjoint() const {
  const NoGrad unrecorded;
  const Tensor x = probes();
  const Tensor y = multiply(x, true);
  const double error = disagreement(inner_products(y, x));
  if (error <= slack_) {
    row_sizes_[1].get([&] { return estimate_row_sizes(y); });
    return;
  }
  if (!(disagreement(inner_products(x, multiply(x, false))) <= slack_)) {
    fail<AutogradError>(
        "the operator has changed since the solve; pass what changes as parameters, or capture a "
        "copy of it");
  }
  fail<AutogradError>(
      "the gradient of the operator with respect to x is off by {:.1e} of its results, so it isn't "
      "the adjoint; compute all of the result from x by differentiable ops",
      error);
}

// With A x = b and Aᴴ y = g, gᴴ x and yᴴ b differ only by what the residuals leave.
void UsersOperator::check_adjoint(const Solved& first, const Solved& adjoint) const {
  const NoGrad unrecorded;
  const auto wide = [](const Tensor& x) {
    return raw::as_dtype(raw::on_device(x.detach(), Device::cpu()), wide_dtype(x.dtype()));
  };
  const double rounding = rounding_slack(options.dtype);
  const auto product = [&](const Tensor& side, const Tensor& solution, double residual) {
    const Tensor terms = conj(wide(side)) * wide(solution);
    const Tensor lengths = spgrad::norm(wide(side), -2) * spgrad::norm(wide(solution), -2);
    return std::pair(sum(terms, -2),
                     lengths * (4 * residual) + sum(abs(terms), -2) * (10 * rounding));
  };
  const auto [one, one_error] = product(adjoint.b, first.x, adjoint.residual);
  const auto [other, other_error] = product(first.b, adjoint.x, first.residual);
  const Tensor excess = raw::contiguous(abs(one - conj(other)) / (one_error + other_error));
  if (std::ranges::none_of(column_of(excess), [](double ratio) { return ratio > 1; })) return;
  fail<AutogradError>(
      "the adjoint solve contradicts the solve, so the operator has changed since or its gradient "
      "with respect to x isn't its adjoint; pass what changes as parameters, and compute all of "
      "the "
      "result from x by differentiable ops");
}

std::unique_ptr<KrylovOperator> UsersOperator::action(bool adjoint, DType /*dtype*/) const {
  if (adjoint) return std::make_unique<AdjointAction>(function_, options);
  return std::make_unique<ForwardAction>(function_, options);
}

// |A| |x| is estimated by the product with x under random signs, in which little cancels.
Residual UsersOperator::residual(ConstColumn x, ConstColumn b, bool adjoint) const {
  const std::size_t parts = is_complex(options.dtype) ? 2 : 1;
  const double length = norm(x);
  const double scale = std::isnormal(length) ? std::ldexp(1.0, std::ilogb(length)) : 1;
  const Tensor pair = raw::allocate({size, 2}, {wide_dtype(options.dtype), Device::cpu()});
  const Column both = column_of(pair);
  const auto place = [&](std::size_t i) { return i + i / parts * parts; };
  std::mt19937 signs;  // NOLINT(cert-msc32-c,cert-msc51-cpp): results must repeat
  for (std::size_t i = 0; i < x.size(); ++i) {
    both[place(i)] = x[i] / scale;
    both[place(i) + parts] = signs() % 2 == 0 ? both[place(i)] : -both[place(i)];
  }
  const Tensor products = multiply(pair, adjoint);
  const ConstColumn y = column_of(products);

  HostVector<double> elements(x.size());
  HostVector<double> sizes(size, 0.0);
  for (std::size_t i = 0; i < x.size(); ++i) {
    elements[i] = b[i] - y[place(i)] * scale;
    sizes[i / parts] += std::abs(b[i]) + 2 * std::abs(y[place(i) + parts]) * scale;
  }
  return {std::move(elements), std::move(sizes), norm(b)};
}

const HostVector<double>& UsersOperator::row_sizes(bool adjoint) const {
  return row_sizes_[adjoint ? 1 : 0].get(
      [&] { return estimate_row_sizes(multiply(probes(), adjoint)); });
}

}  // namespace spgrad::detail
