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

// Each element is sample(two uniform numbers); a real dtype keeps the real part. It is drawn on the
// host, whose logarithm and sine a device would not match bit for bit.
Tensor draw(const Shape& shape, std::uint64_t seed, Options options,
            FunctionRef<Complex128(double, double)> sample) {
  check_not_integer(options.dtype);
  if (options.device == Device::meta()) return raw::allocate(shape, options);
  const Tensor host = raw::allocate(shape, {options.dtype});
  const RandomStream stream(seed);
  visit_dtype_where<is_floating>(options.dtype, [&]<class T>(T) {
    T* out = reinterpret_cast<T*>(view_of(host).data);
    parallel_for(host.numel(), 50, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i)
        out[i] = convert<T>(sample(stream.uniform(2 * i), stream.uniform(2 * i + 1)));
    });
  });
  return raw::on_device(host, options.device);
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
  const DType real = real_dtype(options.dtype);
  const double steps = real == DType::float64   ? 0x1p53
                       : real == DType::float32 ? 0x1p24
                       : real == DType::float16 ? 0x1p11
                                                : 0x1p8;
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
