#include <spgrad/frozen.hpp>
#include <spgrad/functions.hpp>

#include "autograd/engine/recorder.hpp"
#include "sparse/ops/sparse_dense.hpp"
#include "src/backend/operators.hpp"
#include "src/backend/temporary.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad {
namespace detail {

struct Frozen {
  explicit Frozen(const SparseParts& a);

  // The matrix as canonical CSR, for gradients. An operator with a format of its own has let go of
  // that, and rebuilds it on first use.
  const SparseParts& matrix() const;

  Shape shape;
  std::int64_t nnz;
  Tensor like;  // empty, with the dtype and device that users see
  DType stored;
  // Null for a batch of matrices.
  std::unique_ptr<const FrozenOperator> prepared;
  // Null unless nearly all columns are empty. The operator then leaves those out.
  const Pattern::Compact* compact = nullptr;
  Lazy<SparseParts> plain;

  static const std::shared_ptr<const Frozen>& of(const FrozenMatrix& handle) {
    return handle.frozen_;
  }
  static FrozenMatrix handle(std::shared_ptr<const Frozen> frozen) {
    return FrozenMatrix(std::move(frozen));
  }
};

namespace {

// Sums of duplicates must not be rounded. A batch has no operator to add a bias before the product
// is rounded, so it would have to be widened on each call.
DType dtype_to_store(const SparseParts& a) {
  const bool can_stay = a.shape.size() == 2 && !a.pattern->has_duplicates() &&
                        backend_of(a.values).freezes_half_types();
  return can_stay ? a.values.dtype() : math_dtype(a.values.dtype());
}

}  // namespace

Frozen::Frozen(const SparseParts& a)
    : shape(a.shape),
      nnz(a.pattern->canonical().nnz()),
      like(raw::allocate({0}, options_of(a.values))),
      stored(dtype_to_store(a)) {
  const SparseParts copy = canonical(make_parts(a.layout, *a.pattern, raw::copy(a.values, stored)));
  if (shape.size() == 2 && like.device() != Device::meta()) {
    compact = copy.pattern->compact_columns();
    const Pattern& pattern = compact != nullptr ? *compact->pattern : *copy.pattern;
    prepared =
        backend_of(like).frozen_operator({like.device(), pattern.view(), view_of(copy.values)});
    if (compact == nullptr && !prepared->borrows_matrix()) return;
  }
  plain.get([&] { return std::make_shared<SparseParts>(copy); });
}

const SparseParts& Frozen::matrix() const {
  return plain.get([&] {
    const ForcedMode mode(Mode::no_grad);
    Pattern::Offsets offsets(shape[0] + 1);
    Pattern::Coordinates columns(nnz);
    const Tensor values = raw::allocate({nnz}, {stored, like.device()});
    prepared->unpack(offsets.data(), columns.data(), view_of(values).data);
    const auto pattern =
        Pattern::compressed(shape[0], shape[1], std::move(offsets), std::move(columns));
    return std::make_shared<SparseParts>(make_parts(SparseLayout::csr, *pattern, values));
  });
}

namespace {

std::optional<Op> op_of(Activation activation) {
  switch (activation) {
    case Activation::none:
      return std::nullopt;
    case Activation::relu:
      return Op::relu;
    case Activation::gelu:
      return Op::gelu;
    case Activation::silu:
      return Op::silu;
  }
  fail<Error>("there is no activation {}; use an enumerator of Activation",
              static_cast<int>(activation));
}

// A @ x, or activation(x @ Aᵀ + bias), after its checks.
class Layer {
 public:
  Layer(const FrozenMatrix& a, const Tensor& x)
      : owner_(Frozen::of(a)),
        shape_(check_product(product_operand(false), x)),
        form_(form_of(x, Form::matrix)) {}

  Layer(const Tensor& x, const FrozenMatrix& weight, const std::optional<Tensor>& bias,
        Activation activation)
      : owner_(Frozen::of(weight)),
        shape_(check_linear(x, product_operand(true))),
        form_(form_of(x, Form::transposed)),
        activation_(op_of(activation)) {
    if (activation_) check_supports(*activation_, x.dtype());
    if (!bias) return;
    check_alike(*bias, x);
    check_broadcasts_to(bias->shape(), shape_);
  }

  // As a recorded op.
  Tensor apply(const Tensor& x, const std::optional<Tensor>& bias) const {
    Recorder op(x, bias.value_or(frozen_.like));
    // A recorded activation is an op of its own, before which nothing may be rounded.
    const bool activates_later = activation_ && op.active();
    const DType dtype = activates_later ? math_dtype(x.dtype()) : x.dtype();
    const Tensor y = raw::allocate(shape_, {dtype, x.device()});
    run(view_of(y), view_of(x), bias ? &view_of(*bias) : nullptr,
        activates_later ? std::nullopt : activation_);
    if (!op.active()) return y;

    op.finish(y, [frozen = owner_, form = form_](Backward& pass) {
      const Tensor g = pass.grad();
      if (pass.needs(1)) set_reduced(pass, 1, g);
      if (!pass.needs(0)) return;
      const SparseParts& a = frozen->matrix();
      const auto pull_back = [&](const Tensor& columns) {
        return spmm(*a.pattern, conj(a.values), columns,
                    {.transposed = true,
                     .column_major = form == Form::transposed,
                     .dtype = math_dtype(a.values.dtype())});
      };
      set_reduced(pass, 0,
                  form == Form::column   ? pull_back(g.unsqueeze(-1)).squeeze(-1)
                  : form == Form::matrix ? pull_back(g)
                                         : pull_back(g.transpose()).transpose());
    });
    if (!activates_later) return y;
    return (activation_ == Op::relu   ? relu(y)
            : activation_ == Op::gelu ? gelu(y)
                                      : silu(y))
        .to(x.dtype());
  }

  // As an in-place op.
  void apply_into(const Tensor& out, const Tensor& x, const std::optional<Tensor>& bias) const {
    check_output(out, shape_, x);
    Write gate(out);
    run(view_of(out), view_of(gate.read(x)), bias ? &view_of(gate.read(*bias)) : nullptr,
        activation_);
    gate.done();
  }

 private:
  static Form form_of(const Tensor& x, Form of_matrix) {
    return x.shape().size() == 1 ? Form::column : of_matrix;
  }

  ProductOperand product_operand(bool transpose) const {
    return {"a frozen matrix", frozen_.shape, frozen_.like, transpose};
  }

  void run(const View& out, const View& x, const View* bias, std::optional<Op> activation) const {
    // One prepared matrix serves every item, so then x alone decides the calls.
    const Operand values =
        frozen_.prepared ? Operand{x, form_} : Operand{view_of(frozen_.matrix().values), Form::row};
    // A later call could run out of memory after an earlier one has written.
    const bool in_one_call = !takes_several_calls({out, form_}, values, {x, form_});
    const bool is_by_feature =
        bias == nullptr || (bias->shape.size() == 1 && bias->shape[0] == out.shape.back());
    if (frozen_.prepared && in_one_call && is_by_feature)
      return run_prepared(out, x, bias, activation);
    if (in_one_call && !is_half(x.dtype)) return run_in_steps(out, x, bias, activation);

    const DType dtype = math_dtype(x.dtype);
    const Temporary wide_out(out.shape, dtype, device());
    std::optional<Temporary> wide_bias;
    if (bias != nullptr) bias = &wide_bias.emplace(*bias, dtype, device()).view();
    run_in_steps(wide_out.view(), x, bias, activation);
    backend_for(device()).copy(out, wide_out.view());
  }

  // Each copy has a scope of its own, as merely declaring an optional one slows a small call.
  void run_prepared(const View& out, const View& x, const View* bias,
                    std::optional<Op> activation) const {
    const DType dtype = math_dtype(x.dtype);
    if (bias != nullptr && (bias->dtype != dtype || !is_contiguous(*bias))) {
      return run_prepared(out, x, &Temporary(*bias, dtype, device()).view(), activation);
    }
    const Epilogue epilogue{bias != nullptr ? bias->data : nullptr, activation};
    if (frozen_.compact == nullptr) return apply_operator(out, x, epilogue);
    apply_operator(out, UsedRows(device(), {x, form_}, *frozen_.compact).view(), epilogue);
  }

  void apply_operator(const View& out, const View& x, const Epilogue& epilogue) const {
    if (x.dtype != out.dtype) {
      return apply_operator(out, Temporary(x, out.dtype, device()).view(), epilogue);
    }
    for_each_batch({out, form_}, {x, form_}, {x, form_},
                   [&](auto&& y, auto&& item, auto&& /*again*/) {
                     frozen_.prepared->apply(y, item, epilogue);
                   });
  }

  Device device() const { return frozen_.like.device(); }

  // `out` is of no half type.
  void run_in_steps(const View& out, const View& x, const View* bias,
                    std::optional<Op> activation) const {
    if (frozen_.prepared) {
      run_prepared(out, x, nullptr, {});
    } else {
      const SparseParts& a = frozen_.matrix();
      run_spmm(device(), {out, form_}, *a.pattern, view_of(a.values), false, {x, form_});
    }
    const Backend& backend = backend_for(device());
    if (bias != nullptr) backend.elementwise({Op::add}, out, out, broadcast(*bias, out.shape));
    if (activation) backend.elementwise({*activation}, out, out, out);
  }

  const std::shared_ptr<const Frozen>& owner_;
  const Frozen& frozen_ = *owner_;
  Shape shape_;
  Form form_;
  std::optional<Op> activation_;
};

}  // namespace

const SparseParts& thawed(const FrozenMatrix& a) { return Frozen::of(a)->matrix(); }

FrozenMatrix freeze(const SparseParts& a) {
  const OpScope scope("freeze");
  // Normal memory whatever the caller's mode, so that backward may read it later.
  const ForcedMode mode(Mode::no_grad);
  return Frozen::handle(std::make_shared<Frozen>(a));
}

}  // namespace detail

using namespace detail;

const Shape& FrozenMatrix::shape() const { return frozen_->shape; }
std::int64_t FrozenMatrix::nnz() const { return frozen_->nnz; }
DType FrozenMatrix::dtype() const { return frozen_->like.dtype(); }
Device FrozenMatrix::device() const { return frozen_->like.device(); }

Tensor matmul(const FrozenMatrix& a, const Tensor& x) {
  const OpScope scope("matmul");
  return Layer(a, x).apply(x, {});
}

void matmul_out(Tensor out, const FrozenMatrix& a, const Tensor& x) {
  const OpScope scope("matmul_out");
  Layer(a, x).apply_into(out, x, {});
}

Tensor linear(const Tensor& x, const FrozenMatrix& weight, const std::optional<Tensor>& bias,
              Activation activation) {
  const OpScope scope("linear");
  return Layer(x, weight, bias, activation).apply(x, bias);
}

void linear_out(Tensor out, const Tensor& x, const FrozenMatrix& weight,
                const std::optional<Tensor>& bias, Activation activation) {
  const OpScope scope("linear_out");
  Layer(x, weight, bias, activation).apply_into(out, x, bias);
}

}  // namespace spgrad
