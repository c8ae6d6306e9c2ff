#include "support/fixtures.hpp"

#include <algorithm>
#include <complex>
#include <limits>
#include <numeric>
#include <ostream>
#include <span>

namespace spgrad {

std::ostream& operator<<(std::ostream& out, Mode mode) {
  constexpr std::array names{"grad mode", "NoGrad", "InferenceMode"};
  return out << names.at(static_cast<std::size_t>(mode));
}

}  // namespace spgrad

namespace spgrad::test {
namespace {

Device& chosen_device() {
  static Device device = Device::cpu();
  return device;
}

Tensor reverse_dimensions(const Tensor& x) {
  std::vector<int> order(x.shape().size());
  std::iota(order.rbegin(), order.rend(), 0);
  return x.permute(order);
}

// A copy of `source` whose last dimension starts at element 1 of a longer one.
Tensor with_gaps(const Tensor& source, std::int64_t step) {
  Shape shape = source.shape();
  const std::int64_t end = 1 + shape.back() * step;
  shape[shape.size() - 1] = end + 2;
  const double poison = is_integer(source.dtype()) ? 1e6 : std::numeric_limits<double>::quiet_NaN();
  return full(shape, poison, {source.dtype(), source.device()})
      .slice(-1, 1, end, step)
      .copy_(source);
}

// Turns the memory of `owner` around, and borrows it backwards.
template <class T>
Tensor borrow_backwards(Tensor owner) {
  T* last = nullptr;
  owner.write<T>([&](std::span<T> elements) {
    std::reverse(elements.begin(), elements.end());
    last = &elements.back();
  });
  Shape strides = owner.strides();
  for (std::int64_t& stride : strides) stride = -stride;
  return borrow(last, owner.shape(), strides);
}

Tensor borrow_backwards(const Tensor& owner) {
  switch (owner.dtype()) {
    case DType::float16:
      return borrow_backwards<Float16>(owner);
    case DType::bfloat16:
      return borrow_backwards<BFloat16>(owner);
    case DType::float32:
      return borrow_backwards<float>(owner);
    case DType::float64:
      return borrow_backwards<double>(owner);
    case DType::complex64:
      return borrow_backwards<std::complex<float>>(owner);
    case DType::complex128:
      return borrow_backwards<std::complex<double>>(owner);
    case DType::int32:
      return borrow_backwards<std::int32_t>(owner);
    case DType::int64:
      break;
  }
  return borrow_backwards<std::int64_t>(owner);
}

}  // namespace

Device test_device() { return chosen_device(); }
void set_test_device(Device device) { chosen_device() = device; }

ScopedMode::ScopedMode(Mode mode) {
  if (mode == Mode::no_grad) no_grad_.emplace();
  if (mode == Mode::inference) inference_.emplace();
}

RestoreRuntime::~RestoreRuntime() {
  set_num_threads(threads_);
  set_allocation_limit(limit_);
}

Tensor reals(const std::vector<double>& values) { return tensor(values).to(test_device()); }

Tensor reals(const std::vector<double>& values, const Shape& shape) {
  return tensor(values, shape).to(test_device());
}

Tensor leaf(const std::vector<double>& values) { return reals(values).requires_grad_(); }

Tensor leaf(const std::vector<double>& values, const Shape& shape) {
  return reals(values, shape).requires_grad_();
}

Tensor integers(const std::vector<std::int64_t>& values) {
  return tensor(values).to(test_device());
}

CsrTensor example_csr(const Tensor& values) { return csr({0, 2, 3}, {0, 2, 1}, values, {2, 3}); }
CooTensor example_coo(const Tensor& values) { return coo({0, 0, 1}, {0, 2, 1}, values, {2, 3}); }

std::int64_t Random::below(std::int64_t bound) {
  std::uint64_t z = state_ += 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
  return static_cast<std::int64_t>((z ^ (z >> 31U)) % static_cast<std::uint64_t>(bound));
}

double Random::number(bool whole) {
  const double size = whole ? static_cast<double>(1 + below(9))
                            : 0.5 + 1.5 * 0x1p-53 * static_cast<double>(below(1LL << 53));
  return one_in(2) ? size : -size;
}

Tensor Random::tensor(const Shape& shape, Options options) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  std::vector<std::complex<double>> values(static_cast<std::size_t>(count));
  for (auto& value : values) {
    value = {number(is_integer(options.dtype)), is_complex(options.dtype) ? number(false) : 0};
  }
  const Tensor wide = spgrad::tensor(values, shape);
  return (is_complex(options.dtype) ? wide : real(wide)).to(options.dtype).to(options.device);
}

std::ostream& operator<<(std::ostream& out, Strides strides) {
  constexpr std::array names{"contiguous", "transposed", "stepped", "padded", "negative"};
  return out << names.at(static_cast<std::size_t>(strides));
}

Tensor Restrider::copy(const Tensor& source, Strides strides) {
  const Tensor plain = source.detach().clone();
  if (strides == Strides::contiguous || plain.shape().empty()) return plain;
  if (strides == Strides::transposed) return reverse_dimensions(reverse_dimensions(plain).clone());
  if (strides == Strides::negative && plain.device() == Device::cpu() && plain.numel() > 0) {
    return borrow_backwards(lent_.emplace_back(plain));
  }
  return with_gaps(plain, strides == Strides::padded ? 1 : 2);
}

}  // namespace spgrad::test
