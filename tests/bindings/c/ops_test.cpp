#include <boost/test/unit_test.hpp>
#include <future>
#include <limits>
#include <memory>

#include "calls.hpp"

namespace spgrad::test {
namespace {

// Positive definite, with a @ [1, 2, 3] = [6, 12, 14].
CsrTensor tridiagonal() { return to_csr(reals({4, 1, 0, 1, 4, 1, 0, 1, 4}, {3, 3})); }

}  // namespace

BOOST_AUTO_TEST_SUITE(products)

BOOST_AUTO_TEST_CASE(every_dtype_layout_and_mode) {
  for (const DType dtype : all_dtypes) {
    const CsrTensor source = example_csr(reals({1, -2, 3}).to(dtype));
    const Arg x(reals({1, 2, 3}).to(dtype));
    const Arg bias(reals({1, 10}).to(dtype));
    for (const spgrad_layout layout : all_c_layouts) {
      for (const Mode mode : all_modes) {
        subcase(text(dtype, ", layout ", layout, ", ", mode), [&] {
          const Arg out = sevens({2}, dtype);
          const ScopedMode scope(mode);
          const Matrix a(source, layout);
          expect_ok(spgrad_matmul(a, x, out));
          expect_values(out.tensor, {-5, 6});
          expect_ok(spgrad_linear(x, a, bias, SPGRAD_ACTIVATION_NONE, out));
          expect_values(out.tensor, {-4, 16});
          const spgrad_status status = spgrad_linear(x, a, nullptr, SPGRAD_ACTIVATION_RELU, out);
          BOOST_TEST(current_mode() == mode);
          if (is_complex(dtype)) return expect_status(status, SPGRAD_DTYPE_ERROR, "complex");
          expect_ok(status);
          expect_values(out.tensor, {0, 6});
        });
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(batches_with_any_strides) {
  Random random(1);
  const CsrTensor source = example_csr(random.tensor({3}, {DType::float64}));
  const Tensor x = random.tensor({4, 3, 5}, {DType::float64});
  const Tensor expected = matmul(source.to_dense(), x);
  for (const spgrad_layout layout : all_c_layouts) {
    for (const Strides strides : all_strides) {
      Restrider restrider;
      const Matrix a(source, layout);
      const Tensor dense = restrider.copy(x, strides);
      Tensor out = restrider.copy(expected, strides);
      expect_ok(spgrad_matmul(a, Arg(dense), Arg(out.fill_(7))));
      expect_close(out, expected);
      expect_ok(spgrad_linear(Arg(dense.transpose()), a, nullptr, SPGRAD_ACTIVATION_NONE,
                              Arg(out.fill_(7).transpose())));
      expect_close(out, expected);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_output_may_be_an_input) {
  for (const spgrad_layout layout : all_c_layouts) {
    const Matrix a(tridiagonal(), layout);
    const Arg x(reals({1, 2, 3}));
    expect_ok(spgrad_matmul(a, x, x));
    expect_values(x.tensor, {6, 12, 14});
    expect_ok(spgrad_linear(x, a, x, SPGRAD_ACTIVATION_RELU, x));
    expect_values(x.tensor, {42, 80, 82});
  }
}

BOOST_AUTO_TEST_CASE(gelu_and_silu) {
  const CsrTensor source = example_csr(reals({1, -2, 3}));
  const Arg x(reals({1, 0, 0}));
  const Arg bias(reals({0, -1}));
  const Arg whole(integers({1, 0, 0}));
  for (const spgrad_layout layout : all_c_layouts) {
    const Arg out = sevens({2});
    expect_ok(spgrad_linear(x, Matrix(source, layout), bias, SPGRAD_ACTIVATION_GELU, out));
    expect_close(out.tensor, reals({0.8413447460685429, -0.15865525393145707}));
    expect_ok(spgrad_linear(x, Matrix(source, layout), bias, SPGRAD_ACTIVATION_SILU, out));
    expect_close(out.tensor, reals({0.7310585786300049, -0.2689414213699951}));
    expect_status(spgrad_linear(whole, Matrix(source.to(DType::int64), layout), nullptr,
                                SPGRAD_ACTIVATION_GELU, sevens({2}, DType::int64)),
                  SPGRAD_DTYPE_ERROR, "int64");
  }
}

BOOST_AUTO_TEST_CASE(sddmm_gives_a_value_for_each_entry_in_its_order) {
  const Arg u(reals({1, 10}, {2, 1}));
  const Arg v(reals({1, 2, 3, 4, 5, 6}, {2, 1, 3}));
  const Arg out = sevens({2, 3});
  const Matrix sorted(example_csr(integers({0, 0, 0})));
  expect_status(spgrad_sddmm(sorted, u, v, sevens({3})), SPGRAD_SHAPE_ERROR, "[2, 3]");
  expect_status(spgrad_sddmm(sorted, u, sevens({1, 4}), out), SPGRAD_SHAPE_ERROR, "[1, 4]");
  expect_untouched(out);
  expect_ok(spgrad_sddmm(sorted, u, v, out));
  expect_values(out.tensor, {1, 3, 20, 4, 6, 50});

  MatrixHandle listed;
  expect_ok(spgrad_matrix_coo(2, 3, Arg(integers({1, 0, 1})), Arg(integers({2, 1, 2})), sevens({3}),
                              listed.out()));
  expect_ok(spgrad_sddmm(listed, u, v, out));
  expect_values(out.tensor, {30, 2, 30, 60, 5, 60});
}

BOOST_AUTO_TEST_CASE(a_remedy_for_a_dtype_needs_no_cpp) {
  const Arg real = sevens({3});
  const Arg complex = sevens({3}, DType::complex128);
  const Matrix a(tridiagonal().to(DType::complex128));
  expect_status(spgrad_matmul(a, real, complex), SPGRAD_DTYPE_ERROR,
                "convert one to the other's dtype");
  expect_status(spgrad_linear(complex, a, nullptr, SPGRAD_ACTIVATION_RELU, complex),
                SPGRAD_DTYPE_ERROR, "take the real or imaginary part");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(gradients)

BOOST_AUTO_TEST_CASE(of_matmul_in_every_layout_and_mode) {
  const CsrTensor source = example_csr(reals({1, 2, 3}));
  const Arg x(reals({4, 5, 6}));
  const Arg grad_out(reals({1, 10}));
  for (const spgrad_layout layout : all_c_layouts) {
    for (const Mode mode : all_modes) {
      const Arg grad_x = sevens({3});
      const Arg grad_values = sevens({3});
      const ScopedMode scope(mode);
      const Matrix a(source, layout);
      expect_ok(spgrad_matmul_backward(a, x, grad_out, grad_x, nullptr));
      expect_values(grad_x.tensor, {1, 30, 2});
      if (layout == SPGRAD_FROZEN) continue;
      expect_ok(spgrad_matmul_backward(a, x, grad_out, nullptr, grad_values));
      expect_values(grad_values.tensor, {4, 6, 50});
      BOOST_TEST(current_mode() == mode);
    }
  }
}

BOOST_AUTO_TEST_CASE(of_a_complex_batch_match_the_cpp_api) {
  Random random(2);
  const Options options{DType::complex128};
  const Tensor values = random.tensor({2, 1, 3}, options).requires_grad_();
  const Tensor x = random.tensor({4, 3, 5}, options).requires_grad_();
  const Tensor grad_out = random.tensor({2, 4, 2, 5}, options);
  const auto expected = grad(matmul(example_csr(values).to_dense(), x), {x, values}, grad_out);
  const Arg grad_x = sevens(x.shape(), options.dtype);
  const Arg grad_values = sevens(values.shape(), options.dtype);
  expect_ok(spgrad_matmul_backward(Matrix(example_csr(values)), Arg(x), Arg(grad_out), grad_x,
                                   grad_values));
  expect_close(grad_x.tensor, expected[0]);
  expect_close(grad_values.tensor, expected[1]);
}

BOOST_AUTO_TEST_CASE(have_the_bits_of_the_cpp_ops) {
  const std::array<Tensor (*)(const Tensor&), 4> activations{[](const Tensor& y) { return y; },
                                                             relu, gelu, silu};
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::complex128}) {
    for (const Shape& shape : {Shape{3}, Shape{3, 3}, Shape{3, 40}, Shape{2, 3, 3}}) {
      for (const Shape& entries : {Shape{3}, Shape{2, 3}}) {
        Random random(3);
        const CsrTensor a = example_csr(random.tensor(entries, {dtype}).requires_grad_());
        const Tensor bias = random.tensor({2}, {dtype}).requires_grad_();
        const Arg grad_values = sevens(entries, dtype);
        const Arg grad_bias = sevens({2}, dtype);
        const auto compare = [&](const Tensor& y, const Tensors& inputs, const auto& call) {
          const Arg g(random.tensor(y.shape(), {dtype}));
          const Arg grad_x = sevens(inputs[0].shape(), dtype);
          expect_ok(call(g, grad_x));
          const Tensors actual{grad_x.tensor, grad_values.tensor, grad_bias.tensor};
          const Tensors expected = grad(y, inputs, g.tensor);
          for (std::size_t i = 0; i < inputs.size(); ++i) expect_equal(actual[i], expected[i]);
        };
        subcase(text(dtype, shape, entries), [&] {
          const Tensor x = random.tensor(shape, {dtype}).requires_grad_();
          compare(matmul(a, x), {x, a.values()}, [&](const Arg& g, const Arg& grad_x) {
            return spgrad_matmul_backward(Matrix(a), Arg(x), g, grad_x, grad_values);
          });
          const Tensor rows =
              shape.size() == 1 ? x : x.detach().transpose().clone().requires_grad_();
          for (int last = 0; last < (is_complex(dtype) ? 1 : 4); ++last) {
            compare(activations[last](linear(rows, a, bias)), {rows, a.values(), bias},
                    [&](const Arg& g, const Arg& grad_x) {
                      return spgrad_linear_backward(Arg(rows), Matrix(a), Arg(bias),
                                                    static_cast<spgrad_activation>(last), g, grad_x,
                                                    grad_values, grad_bias);
                    });
          }
          compare(linear(rows, freeze(a)), {rows}, [&](const Arg& g, const Arg& grad_x) {
            return spgrad_linear_backward(Arg(rows), Matrix(a, SPGRAD_FROZEN), nullptr,
                                          SPGRAD_ACTIVATION_NONE, g, grad_x, nullptr, nullptr);
          });
        });
      }
    }
  }
}

// The values' gradient needs no sparse × dense product, so a new thread must report none.
BOOST_AUTO_TEST_CASE(do_not_compute_the_product) {
  const Matrix a(example_csr(reals({1, 2, 3})));
  const Arg x(reals({4, 5, 6}));
  const Arg g(reals({1, 10}));
  const Arg out = sevens({3});
  const auto strategy_with = [&](spgrad_activation activation) {
    auto strategy = std::async(std::launch::async, [&] {
      spgrad_matmul_backward(a, x, g, nullptr, out);
      spgrad_linear_backward(x, a, g, activation, g, nullptr, out, nullptr);
      return last_product_strategy();
    });
    return strategy.get();
  };
  BOOST_TEST(strategy_with(SPGRAD_ACTIVATION_NONE).empty());
  expect_values(out.tensor, {4, 6, 50});
  BOOST_TEST(!strategy_with(SPGRAD_ACTIVATION_RELU).empty());
}

BOOST_AUTO_TEST_CASE(of_a_layer_stop_at_its_relu) {
  const Arg x(reals({1, 2, 3}, {1, 3}));
  const Arg bias(reals({1, -100}));
  const Arg grad_out(reals({2, 5}, {1, 2}));
  for (const spgrad_layout layout : all_c_layouts) {
    const bool frozen = layout == SPGRAD_FROZEN;
    const Arg grad_x = sevens({1, 3});
    const Arg grad_values = sevens({3});
    const Arg grad_bias = sevens({2});
    expect_ok(spgrad_linear_backward(x, Matrix(example_csr(reals({1, 2, 3})), layout), bias,
                                     SPGRAD_ACTIVATION_RELU, grad_out, grad_x,
                                     frozen ? nullptr : &grad_values.view, grad_bias));
    expect_values(grad_x.tensor, {2, 0, 4});
    expect_values(grad_bias.tensor, {2, 0});
    if (!frozen) expect_values(grad_values.tensor, {2, 6, 0});
  }
}

BOOST_AUTO_TEST_CASE(one_may_overwrite_grad_out) {
  for (const spgrad_layout layout : all_c_layouts) {
    const Arg x(reals({1, 1, 1}));
    const Arg gradient(reals({1, 2, 3}));
    const Arg grad_bias = sevens({3});
    expect_ok(spgrad_linear_backward(x, Matrix(tridiagonal(), layout), x, SPGRAD_ACTIVATION_NONE,
                                     gradient, gradient, nullptr, grad_bias));
    expect_values(gradient.tensor, {6, 12, 14});
    expect_values(grad_bias.tensor, {1, 2, 3});
  }
}

BOOST_AUTO_TEST_CASE(one_bad_argument_leaves_all_unwritten) {
  const Matrix a(example_csr(reals({1, 2, 3})));
  const Arg x(reals({4, 5, 6}));
  const Arg grad_out(reals({1, 10}));
  const Arg good = sevens({3});
  expect_status(spgrad_matmul_backward(a, x, grad_out, good, sevens({4})), SPGRAD_SHAPE_ERROR,
                "grad_values has shape [4]");
  expect_status(spgrad_matmul_backward(a, x, grad_out, good, sevens({3}, DType::float32)),
                SPGRAD_DTYPE_ERROR, "grad_values is float32");
  expect_status(spgrad_matmul_backward(a, x, x, good, nullptr), SPGRAD_SHAPE_ERROR, "[2]");
  expect_status(spgrad_matmul_backward(a, x, grad_out, nullptr, nullptr), SPGRAD_INVALID_ARGUMENT,
                "at least one");
  expect_status(spgrad_linear_backward(x, a, nullptr, SPGRAD_ACTIVATION_NONE, grad_out, good,
                                       nullptr, sevens({2})),
                SPGRAD_INVALID_ARGUMENT, "bias is null");
  expect_untouched(good);

  const Arg whole(integers({1, 2, 3}));
  expect_status(spgrad_matmul_backward(Matrix(example_csr(whole.tensor)), whole,
                                       Arg(integers({1, 1})), whole, nullptr),
                SPGRAD_DTYPE_ERROR, "int64");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(solves)

BOOST_AUTO_TEST_CASE(every_method_and_preconditioner) {
  // An uneven diagonal, so that each choice takes its own course.
  const CsrTensor source = tridiagonal() + diag(reals({0, 3, 10}));
  const Tensor rhs = reals({6, 18, 44});
  const Matrix a(source);
  for (int method = 0; method <= SPGRAD_METHOD_MINRES; ++method) {
    for (int preconditioner = 0; preconditioner <= SPGRAD_PRECONDITIONER_AMG; ++preconditioner) {
      auto options = sized<spgrad_solve_options>();
      options.method = static_cast<spgrad_method>(method);
      options.preconditioner = static_cast<spgrad_preconditioner>(preconditioner);
      options.tolerance = 1e-14;
      auto report = sized<spgrad_solve_report>();
      const Arg b(rhs.clone());
      expect_ok(spgrad_solve(a, b, &options, b, &report));
      expect_close(b.tensor, reals({1, 2, 3}));

      const auto expected = std::make_shared<SolveReport>();
      solve(source, rhs,
            {.method = static_cast<Method>(method),
             .tolerance = 1e-14,
             .preconditioner = static_cast<Preconditioner>(preconditioner),
             .report = expected});
      BOOST_TEST(report.iterations == expected->forward.iterations);
      BOOST_TEST(report.residual == expected->forward.residual);
    }
  }
}

BOOST_AUTO_TEST_CASE(each_option_reaches_the_solver) {
  const Matrix a(tridiagonal());
  const Arg b(reals({6, 12, 14}));
  const Arg out = sevens({3});
  auto report = sized<spgrad_solve_report>();
  report.iterations = -1;
  auto options = sized<spgrad_solve_options>();
  options.method = SPGRAD_METHOD_GMRES;
  options.max_iterations = 1;
  expect_status(spgrad_solve(a, b, &options, out, &report), SPGRAD_SOLVE_ERROR, "residual");
  options.restart = -1;
  expect_status(spgrad_solve(a, b, &options, out, &report), SPGRAD_SOLVE_ERROR, "restart is -1");
  options.restart = 0;
  options.tolerance = std::numeric_limits<double>::quiet_NaN();
  expect_status(spgrad_solve(a, b, &options, out, &report), SPGRAD_SOLVE_ERROR, "tolerance");
  options.tolerance = 0;
  expect_status(spgrad_solve(a, b, nullptr, sevens({3, 1}), &report), SPGRAD_SHAPE_ERROR, "[3]");
  expect_untouched(out);
  BOOST_TEST(report.iterations == -1);

  const Arg guess(reals({1, 2, 3}));
  options.guess = guess;
  expect_ok(spgrad_solve(a, b, &options, out, &report));
  BOOST_TEST(report.iterations == 0);
}

BOOST_AUTO_TEST_CASE(each_triangular_flag) {
  const CsrTensor source = to_csr(reals({2, 3, 5, 4}, {2, 2}));
  const Matrix a(source);
  const Arg b(reals({1, 2}));
  const Arg out = sevens({2});
  expect_status(spgrad_solve_triangular(a, b, 9, out), SPGRAD_INVALID_ARGUMENT, "0x8");
  expect_untouched(out);
  for (std::uint32_t flags = 0; flags < 8; ++flags) {
    expect_ok(spgrad_solve_triangular(a, b, flags, out));
    const TriangularOptions options{(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0};
    expect_equal(out.tensor, solve_triangular(source, b.tensor, options));
  }
}

BOOST_AUTO_TEST_CASE(factors_are_a_snapshot) {
  Matrix a(tridiagonal());
  FactorizationHandle factors;
  TensorHandle values;
  expect_ok(spgrad_factorize(a, nullptr, factors.out()));
  expect_ok(spgrad_matrix_values(a, values.out()));
  std::fill_n(static_cast<double*>(view_of(values).data), 7, 0.0);

  FactorizationHandle singular;
  expect_status(spgrad_factorize(a, nullptr, singular.out()), SPGRAD_SOLVE_ERROR, "singular");
  a.reset();
  const Arg out = sevens({3});
  expect_ok(spgrad_factorization_solve(factors, Arg(reals({6, 12, 14})), out));
  expect_close(out.tensor, reals({1, 2, 3}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
