// Note [Shortcut]. Between dense ops the caches are cold, and each Python frame costs a small
// product about as much as its kernel does. So an ordinary eager call runs here from end to end: it
// asks PyTorch whether anything must see the call, runs the kernel on the tensors themselves, and
// has the result recorded. It reaches PyTorch only through Python's objects, and needs the GIL.
#pragma once

#include "bindings/python/native/exchange.hpp"
#include "bindings/python/native/patterns.hpp"

namespace spgrad::python {

// Unlike nanobind's subscript, it checks the index.
nb::handle item_of(const nb::tuple& tuple, std::size_t index);

class Shortcut {
 public:
  // The settings are a pattern's handle, its size, and then the op's options.
  using Product = nb::tuple (*)(Pattern&, const Exchange&, Launch, const nb::tuple& settings);
  static constexpr std::size_t first_option = 2;

  // `patterns` has them by the address of their handle. `record` is the `apply` of a Function of
  // the operands alone, whose forward is `keep_results`.
  Shortcut(Product product, nb::dict patterns, nb::object record);

  // The results, or None if the call must take the general path, which also names any mistake.
  nb::object run(const nb::tuple& settings, const nb::tuple& operands) const;

  // Nothing unless all are ordinary tensors, whose memory holds their elements as they are.
  static std::optional<Exchange> exchange_of(const nb::tuple& operands);

 private:
  struct Torch;

  const Torch& torch_;
  Product product_;
  nb::dict patterns_;
  nb::object record_;
};

}  // namespace spgrad::python
