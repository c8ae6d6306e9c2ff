// The products, which keep nothing between calls: PyTorch makes their gradients of each other.

#include <nanobind/stl/string_view.h>

#include <cstring>
#include <spgrad/binding_ops.hpp>
#include <spgrad/factories.hpp>
#include <spgrad/products.hpp>
#include <spgrad/sparse_ops.hpp>

#include "bindings/python/native/call.hpp"
#include "bindings/python/native/equal_in_parallel.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/patterns.hpp"
#include "bindings/python/native/settings.hpp"
#include "bindings/python/native/shortcut.hpp"

namespace spgrad::python {
namespace {

using detail::Meets;
using detail::ProductForm;
using Tensors = std::vector<Tensor>;

ProductForm form_of(const Pattern& pattern, std::string_view product) {
  auto form = choose<ProductForm>("the product", product,
                                  {{"a @ x", {Meets::columns, false}},
                                   {"x @ a", {Meets::rows, true}},
                                   {"x @ a.T", {Meets::rows, false}}});
  form.transposed = form.transposed != pattern.is_transposed();
  return form;
}

std::optional<Tensor> optional_at(const Tensors& tensors, std::size_t index) {
  return index < tensors.size() ? std::optional(tensors[index]) : std::nullopt;
}

// The operands are the values and x. `Given` is either kind that `call_on` takes.
template <class Given>
auto multiply(const Pattern& pattern, const Given& operands, Launch launch,
              std::string_view product) {
  return call_on("matmul", launch, operands, [&](const Tensors& in) -> Tensors {
    const AnySparse a = pattern.stored().with_values(in.at(0));
    return {detail::product_in_form(a, in.at(1), form_of(pattern, product))};
  });
}

// The operands are the values, x and the product's gradient. The bits of `wanted` say which of the
// first two get theirs.
template <class Given>
auto multiply_backward(const Pattern& pattern, const Given& operands, Launch launch,
                       std::string_view product, unsigned wanted) {
  return call_on("matmul", launch, operands, [&](const Tensors& in) {
    const auto found = detail::matmul_gradients(
        pattern.stored().with_values(in.at(0)), in.at(1), in.at(2),
        {.of_values = (wanted & 1) != 0, .of_x = (wanted & 2) != 0}, form_of(pattern, product));
    Tensors gradients;
    if (found.of_values) gradients.push_back(*found.of_values);
    if (found.of_x) gradients.push_back(*found.of_x);
    return gradients;
  });
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  const auto* first = static_cast<const std::byte*>(detail::expose("linear", a).data);
  const auto* second = static_cast<const std::byte*>(detail::expose("linear", b).data);
  const std::int64_t size = a.numel() * static_cast<std::int64_t>(element_size(a.dtype()));
  return equal_in_parallel(size, 1, [&](std::int64_t begin, std::int64_t end) {
    return std::memcmp(first + begin, second + begin, end - begin) == 0;
  });
}

// The operands are the values, x and perhaps the bias.
//
// Note [Never stale]. No version counter sees a write through `.data` or NumPy, so each call
// compares the values with those that were frozen. On a GPU that would be a wait, so nothing is
// frozen there.
template <class Given>
auto apply_layer(Pattern& pattern, const Given& operands, Launch launch, bool frozen) {
  std::shared_ptr<const Pattern::Snapshot> snapshot = pattern.snapshot;
  auto result = call_on("linear", launch, operands, [&](const Tensors& in) -> Tensors {
    if (!frozen || in[0].device() != Device::cpu()) {
      return {linear(in.at(1), pattern.with_values(in[0]), optional_at(in, 2))};
    }
    const Tensor values = in[0].contiguous();
    if (!snapshot || !have_same_bits(snapshot->values, values)) {
      const Tensor kept = values.clone();
      snapshot = std::make_shared<Pattern::Snapshot>(
          Pattern::Snapshot{kept, freeze(pattern.with_values(kept))});
    }
    return {linear(in.at(1), snapshot->frozen, optional_at(in, 2))};
  });
  if (frozen) pattern.snapshot = std::move(snapshot);
  return result;
}

// The operands are u and v.
template <class Given>
auto sample_product(const Pattern& pattern, const Given& operands, Launch launch) {
  return call_on("sddmm", launch, operands, [&](const Tensors& in) -> Tensors {
    return {detail::sddmm_at_entries(pattern.on(in[0].device()), in[0], in.at(1))};
  });
}

SparseResult combine(std::string_view symbol, const Pattern& left, const Operand& left_values,
                     const Pattern& right, const Operand& right_values) {
  using Combine = AnySparse (*)(const AnySparse&, const AnySparse&);
  const auto [op, apply] = choose<std::pair<const char*, Combine>>(
      "the operator", symbol,
      {{"+", {"add", operator+<AnySparse>}},
       {"-", {"subtract", operator-<AnySparse>}},
       {"@", {"matmul", matmul<AnySparse>}}});
  return call(op, [&, apply = apply] {
    return result_of(
        apply(left.with_values(borrowed(left_values)), right.with_values(borrowed(right_values))));
  });
}

FrozenMatrix freeze_values(const Pattern& pattern, const Operand& values) {
  return call("freeze", [&] { return freeze(pattern.with_values(borrowed(values))); });
}

Array frozen_product(const FrozenMatrix& a, const Operand& x) {
  return call("matmul", [&] { return Array(matmul(a, borrowed(x))); });
}

// The operands are x and perhaps the bias.
Array frozen_layer(const FrozenMatrix& weight, const Operands& operands, nb::handle name) {
  const detail::OpScope scope("linear");
  const auto activation = choose<Activation>("activation", name,
                                             {{"none", Activation::none},
                                              {"relu", Activation::relu},
                                              {"gelu", Activation::gelu},
                                              {"silu", Activation::silu}});
  return call("linear", [&] {
    const Tensors in = borrowed(operands);
    return Array(linear(in.at(0), weight, optional_at(in, 1), activation));
  });
}

template <class T>
T option_at(const nb::tuple& settings, std::size_t index) {
  return nb::cast<T>(item_of(settings, Shortcut::first_option + index));
}

Shortcut shortcut_to(std::string_view kernel, nb::dict patterns, nb::object record) {
  using Text = std::string_view;
  const auto product = choose<Shortcut::Product>(
      "the kernel", kernel,
      {{"matmul",
        [](Pattern& pattern, const Exchange& in, Launch launch, const nb::tuple& settings) {
          return multiply(pattern, in, launch, option_at<Text>(settings, 0));
        }},
       {"matmul_backward",
        [](Pattern& pattern, const Exchange& in, Launch launch, const nb::tuple& settings) {
          return multiply_backward(pattern, in, launch, option_at<Text>(settings, 0),
                                   option_at<unsigned>(settings, 1));
        }},
       {"linear",
        [](Pattern& pattern, const Exchange& in, Launch launch, const nb::tuple& settings) {
          return apply_layer(pattern, in, launch, option_at<bool>(settings, 0));
        }},
       {"sddmm",
        [](Pattern& pattern, const Exchange& in, Launch launch, const nb::tuple& /*settings*/) {
          return sample_product(pattern, in, launch);
        }}});
  return {product, std::move(patterns), std::move(record)};
}

}  // namespace

void bind_products(nb::module_& module) {
  using nb::arg;
  const auto bind = [&](const char* name, auto kernel, auto... options) {
    module.def(name, kernel, arg("pattern"), arg("operands"), arg("launch"), options...);
  };
  bind("matmul", &multiply<Operands>, arg("product"));
  bind("matmul_backward", &multiply_backward<Operands>, arg("product"), arg("wanted"));
  bind("linear", &apply_layer<Operands>, arg("frozen"));
  bind("sddmm", &sample_product<Operands>);
  module.def("shortcut_to", &shortcut_to, arg("kernel"), arg("patterns"), arg("record"));
  module.def("combine", &combine, arg("symbol"), arg("left"), arg("left_values"), arg("right"),
             arg("right_values"));
  module.def("freeze", &freeze_values, arg("pattern"), arg("values"));
  nb::class_<FrozenMatrix>(module, "Frozen")
      .def_prop_ro("nnz", &FrozenMatrix::nnz)
      .def("matmul", &frozen_product, arg("x"))
      .def("linear", &frozen_layer, arg("operands"), arg("activation").none());
}

}  // namespace spgrad::python
