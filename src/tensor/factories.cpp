#include <algorithm>
#include <cmath>
#include <numbers>
#include <spgrad/factories.hpp>

#include "src/backend/random.hpp"
#include "src/core/parallel.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {

using namespace detail;

namespace {

// Element i is element(i); a real dtype keeps the real part. They are computed on the host, whose
// logarithm and sine a device would not match bit for bit.
Tensor generate(const Shape& shape, Options options, double cost_per_element,
                FunctionRef<Complex128(std::int64_t)> element) {
  if (options.device == Device::meta()) return raw::allocate(shape, options);
  const Tensor host = raw::allocate(shape, {options.dtype});
  visit_dtype(options.dtype, [&]<class T>(T) {
    T* out = reinterpret_cast<T*>(view_of(host).data);
    parallel_for(host.numel(), cost_per_element, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) out[i] = convert<T>(element(i));
    });
  });
  return raw::on_device(host, options.device);
}

// Each element is sample(two uniform numbers).
template <class Sample>
Tensor draw(const Shape& shape, std::uint64_t seed, Options options, const Sample& sample) {
  check_not_integer(options.dtype);
  const RandomStream stream(seed);
  return generate(shape, options, 50, [&](std::int64_t i) {
    return sample(stream.uniform(2 * i), stream.uniform(2 * i + 1));
  });
}

// The binary digits that a dtype's numbers have.
int precision_of(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::bfloat16:
      return 8;
    case DType::float16:
      return 11;
    case DType::float32:
      return 24;
    case DType::int32:
      return 31;
    default:
      return 53;  // for int64, those of the doubles that it is made from
  }
}

}  // namespace

Tensor detail::copy_elements(const void* data, std::size_t count, DType dtype, const Shape& shape) {
  const OpScope scope("tensor");
  check_shape(shape);
  if (static_cast<std::size_t>(element_count(shape)) != count) {
    fail<ShapeError>("there are {} values for shape {}; give {}", count, shape,
                     element_count(shape));
  }
  Tensor out = raw::allocate(shape, {dtype});
  backend_of(out).upload(view_of(out).data, static_cast<const std::byte*>(data),
                         count * element_size(dtype));
  return out;
}

Tensor empty(const Shape& shape, Options options) {
  const OpScope scope("empty");
  return raw::allocate(shape, options);
}

Tensor full(const Shape& shape, Scalar value, Options options) {
  const OpScope scope("full");
  return raw::filled(shape, options, check_scalar(value, options.dtype));
}

Tensor zeros(const Shape& shape, Options options) {
  const OpScope scope("zeros");
  return full(shape, 0, options);
}

Tensor ones(const Shape& shape, Options options) {
  const OpScope scope("ones");
  return full(shape, 1, options);
}

Tensor zeros_like(const Tensor& x) {
  const OpScope scope("zeros_like");
  return zeros(x.shape(), options_of(x));
}

Tensor ones_like(const Tensor& x) {
  const OpScope scope("ones_like");
  return ones(x.shape(), options_of(x));
}

Tensor arange(std::int64_t end, Options options) {
  const OpScope scope("arange");
  check_shape({end});
  const std::int64_t highest =
      (std::int64_t{1} << precision_of(options.dtype)) - (is_integer(options.dtype) ? 1 : 0);
  if (end - 1 > highest) {
    fail<DTypeError>("{} can't hold every whole number below {}; use a wider dtype", options.dtype,
                     end);
  }
  return generate({end}, options, 4, [](std::int64_t i) {
    return Complex128{static_cast<double>(i), 0};
  });
}

Tensor linspace(double first, double last, std::int64_t count, Options options) {
  const OpScope scope("linspace");
  check_not_integer(options.dtype);
  if (!std::isfinite(first) || !std::isfinite(last))
    fail<Error>("the ends are {} and {}; give finite ones", first, last);
  const auto steps = static_cast<double>(std::max<std::int64_t>(count, 2) - 1);
  const double span = last - first;
  const double step = std::isfinite(span) ? span / steps : last / steps - first / steps;
  // Each half counts from its own end, so that both are exact and the points are symmetric.
  return generate({count}, options, 4, [&](std::int64_t i) {
    const bool from_first = 2 * i < count;
    const auto distance = static_cast<double>(from_first ? i : i + 1 - count);
    return Complex128{(from_first ? first : last) + math::weighted(distance, step), 0};
  });
}

Tensor eye(std::int64_t n, Options options) {
  const OpScope scope("eye");
  Tensor out = zeros({n, n}, options);
  const View diagonal{view_of(out).data, options.dtype, {n}, {n + 1}};
  backend_of(out).elementwise({Op::constant, check_scalar(1, options.dtype)}, diagonal, diagonal,
                              diagonal);
  return out;
}

Tensor rand(const Shape& shape, std::uint64_t seed, Options options) {
  const OpScope scope("rand");
  // Whole steps of the dtype's precision, so that rounding can't reach 1.
  const double steps = std::ldexp(1.0, precision_of(options.dtype));
  return draw(shape, seed, options, [&](double u, double v) {
    return Complex128{std::floor(u * steps) / steps, std::floor(v * steps) / steps};
  });
}

Tensor randn(const Shape& shape, std::uint64_t seed, Options options) {
  const OpScope scope("randn");
  // Box and Muller's transform. A complex sample has half its variance in each part.
  return draw(shape, seed, options, [&](double u, double v) {
    const double radius = std::sqrt(-std::log(1 - u) * (is_complex(options.dtype) ? 1 : 2));
    const double angle = 2 * std::numbers::pi * v;
    return Complex128{radius * std::cos(angle), radius * std::sin(angle)};
  });
}

}  // namespace spgrad
