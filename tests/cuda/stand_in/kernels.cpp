// The library's own kernels, from the same source, launched on the host.
#include "src/cuda/kernels.cu"

#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "cuda/stand_in/memory.hpp"
#include "cuda/stand_in/rules.hpp"

namespace spgrad::detail::cuda {
namespace {

using stand_in::Operand;
using Operands = std::vector<Operand>;

// The span of a strided array, which grows by one dimension at a time.
class Span {
 public:
  Span& along(std::int64_t extent, std::int64_t stride) {
    empty_ = empty_ || extent == 0;
    (stride < 0 ? first_ : last_) += (extent - 1) * stride;
    return *this;
  }

  Operand of(const char* name, const void* data, std::size_t element_size) const {
    if (empty_) return {name, data, 0};
    const auto size = static_cast<std::int64_t>(element_size);
    return {name, static_cast<const std::byte*>(data) + first_ * size, (last_ - first_ + 1) * size,
            size};
  }

 private:
  bool empty_ = false;
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
};

Span span_in(const Loop& loop, std::size_t operand) {
  Span span;
  for (std::size_t d = 0; d < loop.rank; ++d) {
    span.along(loop.dims[d].extent, loop.dims[d].strides[operand]);
  }
  return span;
}

Operand operand(const char* name, const Lines& x) {
  return Span().along(x.outer * x.length * x.inner, 1).of(name, x.data, element_size(x.dtype));
}

Operand operand(const char* name, const Matrices& x) {
  return Span()
      .along(x.batch, x.batch_stride)
      .along(x.rows, x.row_stride)
      .along(x.cols, x.col_stride)
      .of(name, x.data, element_size(x.dtype));
}

Operand operand(const char* name, DeviceIndices indices, std::int64_t count) {
  return Span().along(count, 1).of(name, indices.data, indices.wide ? 8 : 4);
}

Operand offsets(const DeviceCsr& csr) { return operand("offsets", csr.offsets, csr.rows + 1); }
Operand columns(const DeviceCsr& csr) { return operand("columns", csr.columns, csr.nnz); }

// ---- What each kernel may touch. A kernel that isn't listed doesn't compile.

template <class T>
Operands operands_of(const kernels::Copy<T>& k) {
  return {span_in(k.loop, 0).of("out", k.out, sizeof(T)),
          span_in(k.loop, 1).of("x", k.x, element_size(k.from))};
}

template <class T>
Operands operands_of(const kernels::Elementwise<T>& k) {
  return {span_in(k.loop, 0).of("out", k.out, sizeof(T)),
          span_in(k.loop, 1).of("x", k.x, sizeof(T)), span_in(k.loop, 2).of("y", k.y, sizeof(T))};
}

template <class T>
Operands operands_of(const kernels::Sum<T>& k) {
  return {operand("out", k.out), operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::Gather<T>& k) {
  return {operand("out", k.out), operand("x", k.x), operand("map", k.map, k.out.length)};
}

template <class T>
Operands operands_of(const kernels::Scatter<T>& k) {
  return {operand("out", k.out), operand("x", k.x), operand("map", k.map, k.x.length)};
}

template <class T>
Operands operands_of(const kernels::ScatterSegments<T>& k) {
  const DeviceSegments& s = k.segments;
  return {operand("out", k.out), operand("x", k.x), operand("targets", s.targets, s.count),
          operand("starts", s.starts, s.count + 1), operand("order", s.order, k.x.length)};
}

template <class T>
Operands operands_of(const kernels::Drop<T>& k) {
  return {operand("out", k.out), operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::Softmax<T>& k) {
  return {operand("out", k.out), operand("x", k.x),
          operand("offsets", k.offsets, k.offsets.data != nullptr ? k.segments + 1 : 0)};
}

template <class T>
Operands operands_of(const kernels::Normalise<T>& k) {
  const auto optional = [](const char* name, const void* data, std::int64_t count,
                           std::size_t size) {
    return Span().along(data != nullptr ? count : 0, 1).of(name, data, size);
  };
  return {operand("out", k.out.values), operand("x", k.x),
          optional("inverse deviations", k.out.inverse_deviations, k.x.outer, sizeof(Math<T>)),
          optional("weight", k.out.weight, k.x.length, sizeof(T)),
          optional("bias", k.out.bias, k.x.length, sizeof(T))};
}

template <class T>
Operands operands_of(const kernels::Norm<T>& k) {
  return {operand("out", k.out), operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::Topk<T>& k) {
  return {operand("out", k.out.values), operand("places", k.out.places), operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::SpmmExtreme<T>& k) {
  return {operand("out", k.out.values), operand("entries", k.out.entries), offsets(k.pattern),
          columns(k.pattern),           operand("values", k.values),       operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::Spgemm<T>& k) {
  const auto& [a, b, c, adjoint] = k.product;
  return {operand("out", k.out),
          operand("u", k.u),
          operand("w", k.w),
          offsets(a),
          columns(a),
          offsets(b),
          columns(b),
          offsets(c),
          columns(c)};
}

template <class T>
Operands operands_of(const kernels::Update<T>& k) {
  const OptimizerStep& step = k.step;
  const auto array = [&](const char* name, const std::byte* data, std::size_t size) {
    return Span().along(data != nullptr ? step.numbers() : 0, 1).of(name, data, size);
  };
  return {span_in(step.loop, 1).of("parameter", step.parameter, sizeof(T) * step.parts),
          array("gradient", step.gradient, sizeof(T)), array("first", step.first, sizeof(Math<T>)),
          array("second", step.second, sizeof(Math<T>)),
          array("master", step.master, sizeof(float))};
}

Operands operands_of(const kernels::RepeatOnDiagonal& k) {
  return {offsets(k.out), columns(k.out), offsets(k.block), columns(k.block)};
}

template <class T>
Operands operands_of(const kernels::ExactGemm<T>& k) {
  return {operand("out", k.out), operand("a", k.a), operand("b", k.b)};
}

template <class T>
Operands operands_of(const kernels::ExactSpmm<T>& k) {
  return {operand("out", k.out), offsets(k.pattern), columns(k.pattern),
          operand("values", k.values), operand("x", k.x)};
}

template <class T>
Operands operands_of(const kernels::ExactSddmm<T>& k) {
  return {operand("out", k.out), offsets(k.pattern), columns(k.pattern), operand("u", k.u),
          operand("v", k.v)};
}

bool try_launch(cudaStream_t stream, const Operands& operands, std::function<void()> kernel) {
  constexpr const char* call = "a kernel";
  const auto held = stand_in::lock();
  return stand_in::obeys_rules(
      call, [&] { submit(call, stand_in::Stream::of(stream), operands, std::move(kernel)); });
}

}  // namespace

// Backwards, so that a body that counts on the order of a host loop goes wrong.
template <class Body>
void launch(cudaStream_t stream, std::int64_t count, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>, "a kernel's argument is copied as bytes");
  if (count == 0) return;
  const auto kernel = [count, body] {
    for (std::int64_t i = count; i-- > 0;) body(i);
  };
  if (!try_launch(stream, operands_of(body), kernel)) check(cudaErrorInvalidValue);
}

}  // namespace spgrad::detail::cuda
