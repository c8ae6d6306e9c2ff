#include "support/op_checks.hpp"

#include <cstddef>
#include <cstdint>
#include <spgrad/spgrad.hpp>
#include <string>
#include <typeinfo>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace spgrad::test {
namespace {

Options options_of(const Tensor& x) { return {x.dtype(), x.device()}; }

Tensor as_leaf(const Tensor& x) { return x.detach().requires_grad_(); }

template <class F>
Tensors map(const Tensors& tensors, const F& function) {
  Tensors mapped;
  mapped.reserve(tensors.size());
  for (const Tensor& x : tensors) mapped.push_back(function(x));
  return mapped;
}

// Seeded weights for the elements of `x`. Every dtype holds them exactly, so that gradients can be
// compared across dtypes.
Tensor weights_for(const Tensor& x) {
  Random random(2);
  const auto part = [&] {
    return random.tensor(x.shape(), {DType::int32, x.device()}).to(x.dtype()) / 4;
  };
  const Tensor weights = part();
  return is_complex(x.dtype()) ? weights + part() * Complex(0, 1) : weights;
}

Tensors run_both_ways(const Op& op, const Tensors& inputs, Strides gradient_strides) {
  if (!op.differentiable() || is_integer(inputs[0].dtype())) return {op.run(inputs)};
  const Tensors leaves = map(inputs, as_leaf);
  const Tensor result = op.run(leaves);
  Restrider restrider;
  const Tensor weights = restrider.copy(weights_for(result), gradient_strides);
  Tensors all{result};
  // A gradient may be a view of the weights, whose memory ends with the restrider.
  for (const Tensor& gradient : grad(result, leaves, weights)) all.push_back(gradient.clone());
  return all;
}

void expect_all_close(const Tensors& actual, const Tensors& expected) {
  for (std::size_t i = 0; i < actual.size(); ++i) {
    subcase(i == 0 ? "the result" : text("the gradient of input ", i - 1),
            [&] { expect_close(actual[i], expected.at(i)); });
  }
}

void for_gradcheck_dtypes(const Op& op, Device device, void (*check)(const Op&, const Tensors&)) {
  if (!op.differentiable()) return;
  for (const DType dtype : {DType::float64, DType::complex128}) {
    if (op.accepts(dtype)) subcase(text(dtype), [&] { check(op, op.inputs({dtype, device})); });
  }
}

void check_first_order(const Op& op, const Tensors& inputs) {
  gradcheck(op.run, map(inputs, as_leaf));

  // An op saves only what the wanted gradients read, so each one alone takes a path of its own.
  const Tensors together = result_and_gradients(op, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensors x = inputs;
    x[i] = as_leaf(x[i]);
    const Tensor result = op.run(x);
    expect_close(grad(result, {x[i]}, weights_for(result))[0], together[i + 1]);
  }
}

void check_second_order(const Op& op, const Tensors& inputs) {
  // The backward pass, as a function of the op's inputs and, last, of the result's gradient.
  const auto backward = [&](const Tensors& arguments) {
    Tensors x = map(arguments, [](const Tensor& a) { return a.requires_grad() ? a : as_leaf(a); });
    const Tensor upstream = x.back();
    x.pop_back();
    Tensor total = real(sum(upstream));
    for (const Tensor& gradient : grad(op.run(x), x, upstream, {.create_graph = true})) {
      total = total + real(sum(gradient * weights_for(gradient)));
    }
    return total;
  };
  Tensors arguments = inputs;
  arguments.push_back(weights_for(op.run(inputs)));
  if (op.has_second_derivative) {
    gradcheck(backward, map(arguments, as_leaf));
  } else {
    const Tensor total = backward(map(arguments, as_leaf));
    expect_mentions(EXPECT_ERROR(AutogradError, "backward", total.backward()), {op.name()});
  }
}

struct ModeCell {
  Mode made_in;
  Mode run_in;
  bool requires_grad;
};

void expect_bookkeeping(const Op& op, const ModeCell& cell, const Tensor& result) {
  const bool shares_memory =
      op.gives == Gives::view || op.gives == Gives::detached_view || op.gives == Gives::in_place;
  const bool inference = (shares_memory ? cell.made_in : cell.run_in) == Mode::inference;
  expect(result.is_inference() == inference, "is_inference() is wrong");
  expect(result.version().has_value() != inference, "only inference tensors lack a version");

  const bool recorded = cell.requires_grad && cell.run_in == Mode::grad && op.differentiable();
  const bool is_the_leaf = cell.requires_grad && op.gives == Gives::in_place;
  expect(result.requires_grad() == (recorded || is_the_leaf), "requires_grad() is wrong");
}

void check_mode_cell(const Op& op, const ModeCell& cell, Options options) {
  const Tensor expected = op.run(op.inputs(options));
  const Tensors originals = op.inputs(options);
  const Tensors inputs = [&] {
    const ScopedMode mode(cell.made_in);
    return cell.requires_grad ? map(op.inputs(options), as_leaf) : op.inputs(options);
  }();
  const bool in_place = op.gives == Gives::in_place;
  const bool refused =
      in_place && ((cell.requires_grad && cell.run_in == Mode::grad) ||
                   (cell.made_in == Mode::inference && cell.run_in != Mode::inference));

  const ScopedMode mode(cell.run_in);
  if (refused) {
    EXPECT_ERROR(AutogradError, op.name(), op.run(inputs));
  } else {
    const Tensor result = op.run(inputs);
    // Only the CPU promises the same bits.
    (options.device == Device::cpu() ? expect_equal : expect_close)(result, expected, Where());
    expect_bookkeeping(op, cell, result);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool written = i == 0 && in_place && !refused;
    if (!written) expect_equal(inputs[i], originals[i]);
    if (const auto version = inputs[i].version()) {
      expect(*version == (written ? 1 : 0), text("input ", i, " has version ", *version));
    }
  }
}

// All that can be known of a call without reading data.
std::string outcome(const Op& op, const Tensors& inputs) {
  try {
    std::string described;
    for (const Tensor& x : result_and_gradients(op, inputs)) {
      expect(x.device() == inputs[0].device(), text("a result is on ", x.device()));
      described += text(x.dtype(), x.shape(), ' ');
    }
    return described;
  } catch (const Error& error) {
    return text(typeid(error).name(), ' ', error.what());
  }
}

void expect_same_on_meta(const Op& op, const Tensors& inputs) {
  const auto to_meta = [](const Tensor& x) { return x.to(Device::meta()); };
  const std::string on_meta = outcome(op, map(inputs, to_meta));
  const std::string with_data = outcome(op, inputs);
  expect(on_meta == with_data, text("on meta: ", on_meta, "; with data: ", with_data));
}

}  // namespace

Tensors result_and_gradients(const Op& op, const Tensors& inputs) {
  return run_both_ways(op, inputs, Strides::contiguous);
}

void check_every_op(void (*check)(const Op&, Device), Device device) {
  for (const Op& op : op_table()) subcase(op.label, [&] { check(op, device); });
}

void check_gradients(const Op& op, Device device) {
  for_gradcheck_dtypes(op, device, check_first_order);
}

void check_second_gradients(const Op& op, Device device) {
  for_gradcheck_dtypes(op, device, check_second_order);
}

void check_modes(const Op& op, Device device) {
  const bool on_reals = op.accepts(DType::float32) && op.gives != Gives::new_if_complex;
  const Options options{on_reals ? DType::float32 : DType::complex64, device};
  for (const Mode made_in : all_modes) {
    for (const Mode run_in : all_modes) {
      for (const bool requires_grad : {false, true}) {
        if (requires_grad && made_in == Mode::inference) continue;  // there is no such tensor
        subcase(text("made in ", made_in, ", run in ", run_in, ", requires_grad ", requires_grad),
                [&] {
                  check_mode_cell(op, {made_in, run_in, requires_grad}, options);
                });
      }
    }
  }
}

void check_dtypes(const Op& op, Device device) {
  for (const DType dtype : all_dtypes) {
    subcase(text(dtype), [&] {
      const Tensors inputs = op.inputs({dtype, device});
      if (!op.accepts(dtype)) {
        EXPECT_ERROR(DTypeError, op.name(), op.run(inputs));
        return;
      }
      const DType wide = is_complex(dtype) ? DType::complex128 : DType::float64;
      const Tensors expected = result_and_gradients(
          op, map(op.inputs({dtype}), [&](const Tensor& x) { return x.to(wide); }));
      const Tensors actual = result_and_gradients(op, inputs);
      expect_all_close(actual, expected);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        const DType wanted = i == 0 ? op.result_dtype(dtype) : dtype;
        expect(actual[i].dtype() == wanted, text("got ", actual[i].dtype(), ", not ", wanted));
      }
    });
  }
}

void check_strides(const Op& op, Device device) {
  for (const DType dtype : {DType::float32, DType::complex128}) {
    if (!op.accepts(dtype)) continue;
    const Tensors expected = result_and_gradients(op, op.inputs({dtype, device}));
    for (const Strides strides : all_strides) {
      subcase(text(dtype, ", ", strides), [&] {
        Restrider restrider;
        const Tensors inputs = map(op.inputs({dtype, device}),
                                   [&](const Tensor& x) { return restrider.copy(x, strides); });
        expect_all_close(run_both_ways(op, inputs, strides), expected);
      });
    }
  }
}

void check_mixed_inputs(const Op& op, Device device) {
  if (op.shapes.size() < 2) return;
  const bool on_reals = op.accepts(DType::float32);
  const Options usual{on_reals ? DType::float32 : DType::complex64, device};
  const DType other = on_reals ? DType::float64 : DType::complex128;
  for (std::size_t i = 0; i < op.shapes.size(); ++i) {
    subcase(text("input ", i), [&] {
      Tensors inputs = op.inputs(usual);
      inputs[i] = ones(op.shapes[i], {other, device});
      expect_mentions(EXPECT_ERROR(DTypeError, op.name(), op.run(inputs)),
                      {text(usual.dtype), text(other)});
      expect_same_on_meta(op, inputs);
      inputs[i] = ones(op.shapes[i], {usual.dtype, Device::meta()});
      expect_mentions(EXPECT_ERROR(DeviceError, op.name(), op.run(inputs)), {text(device), "meta"});
    });
  }
}

void check_meta(const Op& op, Device device) {
  if (op.gives == Gives::new_from_data) {
    EXPECT_ERROR(DeviceError, op.name(), op.run(op.inputs({.device = Device::meta()})));
    return;
  }
  for (const DType dtype : all_dtypes) {
    subcase(text(dtype), [&] { expect_same_on_meta(op, op.inputs({dtype, device})); });
  }
  // One extent at a time is made longer, which most ops must refuse.
  for (std::size_t i = 0; i < op.shapes.size(); ++i) {
    for (std::size_t dim = 0; dim < op.shapes[i].size(); ++dim) {
      Shape longer = op.shapes[i];
      longer[dim] += 5;
      Tensors inputs = op.inputs({.device = device});
      inputs[i] = ones(longer, options_of(inputs[i]));
      subcase(text("input ", i, " of shape ", longer), [&] { expect_same_on_meta(op, inputs); });
    }
  }
}

}  // namespace spgrad::test
