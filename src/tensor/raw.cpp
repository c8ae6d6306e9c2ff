#include "src/tensor/raw.hpp"

#include "src/backend/temporary.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail::raw {

Tensor allocate(const Shape& shape, Options options) {
  check_shape(shape);
  const std::size_t bytes = options.device == Device::meta()
                                ? 0
                                : checked_bytes(element_count(shape), element_size(options.dtype));
  auto storage = std::make_shared<Storage>(options.device, bytes, thread_mode == Mode::inference);
  std::byte* data = storage->data();
  return Access::wrap({{data, options.dtype, shape, row_major_strides(shape)}, std::move(storage)});
}

Tensor filled(const Shape& shape, Options options, Number value) {
  Tensor out = allocate(shape, options);
  backend_of(out).elementwise({Op::constant, value}, view_of(out), view_of(out), view_of(out));
  return out;
}

Tensor alias(const Tensor& base, View view) {
  return Access::wrap({std::move(view), impl_of(base).storage});
}

Tensor copy(const Tensor& x, DType dtype) {
  Tensor out = allocate(x.shape(), {dtype, x.device()});
  backend_of(x).copy(view_of(out), view_of(x));
  return out;
}

Tensor as_dtype(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : copy(x, dtype); }

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : copy(x, x.dtype()); }

Tensor on_device(const Tensor& x, Device device) {
  if (x.device() == device) return x;
  if (x.device() == Device::meta()) refuse_meta_data();
  Tensor out = allocate(x.shape(), {x.dtype(), device});
  if (device == Device::meta()) return out;
  const std::size_t bytes = impl_of(out).storage->bytes();
  if (device == Device::cpu()) {
    backend_of(x).download(view_of(out).data, view_of(contiguous(x)).data, bytes);
  } else {
    const Tensor host = contiguous(on_device(x, Device::cpu()));
    backend_of(out).upload(view_of(out).data, view_of(host).data, bytes);
  }
  return out;
}

Tensor evaluate(const Formula& formula, const Shape& shape, const Tensor& x, const Tensor& y) {
  Tensor out = allocate(shape, options_of(x));
  backend_of(x).elementwise(formula, view_of(out), broadcast(view_of(x), shape),
                            broadcast(view_of(y), shape));
  return out;
}

Tensor evaluate(const Formula& formula, const Tensor& x) {
  return evaluate(formula, x.shape(), x, x);
}

Tensor lost_in_rounding(const Tensor& exact, const Tensor& current) {
  const auto subtract = [](const Tensor& x, const Tensor& y) {
    return evaluate({Op::subtract}, x.shape(), x, y);
  };
  const Tensor rounded = copy(copy(exact, current.dtype()), exact.dtype());
  const Tensor is_unchanged =
      evaluate({Op::is_zero}, subtract(copy(current, exact.dtype()), rounded));
  return evaluate({Op::relu_gradient}, exact.shape(), subtract(exact, rounded), is_unchanged);
}

void gather_into(Device device, const View& out, const View& x, std::size_t dim,
                 const IndexMap& map) {
  const Backend& backend = backend_for(device);
  const Lines lines = lines_along(out, dim);
  if (is_contiguous(x)) return backend.gather(lines, lines_along(x, dim).as_matrices(), map);

  // Where much of x is read, putting it in order first is quicker than strided reads.
  const Shape shape{lines.outer, x.shape[dim], lines.inner};
  const auto strides = map.size() < x.shape[dim] ? reshaped_strides(x, shape) : std::nullopt;
  if (!strides) {
    const Temporary ordered(x, x.dtype, device);
    return backend.gather(lines, lines_along(ordered.view(), dim).as_matrices(), map);
  }
  backend.gather(
      lines,
      {x.data, x.dtype, shape[0], shape[1], shape[2], (*strides)[0], (*strides)[1], (*strides)[2]},
      map);
}

Tensor gather(const Tensor& x, std::size_t dim, const IndexMap& map) {
  Tensor out = allocate(resized(x.shape(), dim, map.size()), options_of(x));
  gather_into(x.device(), view_of(out), view_of(x), dim, map);
  return out;
}

Tensor scatter_add(const Tensor& x, std::size_t dim, const IndexMap& map) {
  const Shape shape = resized(x.shape(), dim, map.range());
  const bool is_permutation = map.injective() && map.size() == map.range();
  Tensor out = is_permutation ? allocate(shape, options_of(x)) : filled(shape, options_of(x));
  backend_of(x).scatter(lines_along(view_of(out), dim), lines_along(view_of(contiguous(x)), dim),
                        map, !map.injective());
  return out;
}

}  // namespace spgrad::detail::raw
