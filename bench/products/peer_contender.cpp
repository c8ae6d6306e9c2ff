// A peer multiplies one matrix by one matrix. Here batches and gradients are built from that.
#include <spgrad/factories.hpp>

#include "contender.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

enum class Route {
  direct,        // no batch
  loop,          // one product for each item
  column_major,  // a batch of vectors is a column-major matrix already
  repack,        // copy the items side by side, multiply once, and copy back
};

std::string_view label(Route route) {
  if (route == Route::direct) return "direct";
  if (route == Route::loop) return "loop";
  return route == Route::column_major ? "column-major" : "repack";
}

std::vector<Route> routes_for(const Task& task, peers::Kind kind) {
  if (kind == peers::Kind::dense) {
    return task.layer() ? std::vector{Route::column_major} : std::vector<Route>();
  }
  if (task.batch == 1) return {Route::direct};
  if (task.width == 1) return {Route::loop, Route::column_major, Route::repack};
  return {Route::loop, Route::repack};
}

// A tensor's memory as a peer takes it. Peers' memory comes from spgrad's allocator, like ours.
template <class T>
class Buffer {
 public:
  explicit Buffer(const Tensor& tensor)
      : tensor_(tensor), data_(const_cast<T*>(tensor_.data<T>().data())) {}
  explicit Buffer(std::int64_t size) : Buffer(zeros({size}, {.dtype = dtype_of<T>()})) {}

  const Tensor& tensor() const { return tensor_; }
  T* data() const { return data_; }

 private:
  Tensor tensor_;
  T* data_;
};

peers::Pattern pattern_of(const Matrix& a) {
  return {a.rows, a.cols, a.row_offsets.data(), a.col_indices.data()};
}

// y = a @ x over a batch, by one route.
template <class T>
class BatchedProduct {
 public:
  BatchedProduct(const Matrix& a, const Task& task, peers::Prepare<T> prepare, Route route)
      : a_(pattern_of(a)),
        values_(tensor(a.values).to(task.dtype)),
        batch_(task.batch),
        width_(task.width),
        route_(route),
        prepare_(prepare),
        wide_x_(route == Route::repack ? batch_ * width_ * a.cols : 0),
        wide_y_(route == Route::repack ? batch_ * width_ * a.rows : 0) {}

  void operator()(const T* x, T* y) {
    if (!product_) product_ = prepare_(a_, values_.data(), format());
    if (route_ == Route::repack) {
      peers::swap_leading(x, wide_x_.data(), batch_, a_.cols, width_);
      product_(wide_x_.data(), wide_y_.data());
      peers::swap_leading(wide_y_.data(), y, a_.rows, batch_, width_);
    } else if (route_ == Route::loop) {
      for (std::int64_t item = 0; item < batch_; ++item) {
        product_(x + item * a_.cols * width_, y + item * a_.rows * width_);
      }
    } else {
      product_(x, y);
    }
  }

 private:
  peers::DenseFormat format() const {
    const std::int64_t columns = route_ == Route::loop ? width_ : batch_ * width_;
    return {static_cast<std::int32_t>(columns), route_ == Route::column_major};
  }

  peers::Pattern a_;
  Buffer<T> values_;
  std::int64_t batch_;
  std::int64_t width_;
  Route route_;
  peers::Prepare<T> prepare_;
  peers::Product<T> product_;
  Buffer<T> wide_x_;
  Buffer<T> wide_y_;
};

template <class T>
class Forward final : public Contender {
 public:
  Forward(const Problem& problem, peers::Prepare<T> prepare, Route route)
      : product_(problem.matrix(), problem.task(), prepare, route),
        x_(problem.x()),
        y_(problem.y()) {}

  double time(std::int64_t calls) override {
    const Stopwatch watch;
    for (std::int64_t call = 0; call < calls; ++call) product_(x_.data(), y_.data());
    return watch.seconds();
  }

  void poison() override { fill_with_nan(y_.tensor()); }
  std::vector<Tensor> outputs() const override { return {y_.tensor()}; }

 private:
  BatchedProduct<T> product_;
  Buffer<T> x_;
  Buffer<T> y_;
};

// The transpose, values included, and the outputs are made outside the timing.
template <class T>
class Training final : public Contender {
 public:
  Training(const Problem& problem, peers::Prepare<T> prepare, Route route)
      : a_(pattern_of(problem.matrix())),
        task_(problem.task()),
        transpose_(transposed(problem.matrix())),
        forward_(problem.matrix(), task_, prepare, route),
        backward_(transpose_, task_, prepare, route),
        x_(problem.x()),
        y_(problem.y()),
        grad_y_(problem.grad_y()),
        grad_values_(problem.matrix().nnz()),
        grad_x_(problem.x().numel()) {}

  double time(std::int64_t calls) override {
    const Stopwatch watch;
    for (std::int64_t call = 0; call < calls; ++call) {
      forward_(x_.data(), y_.data());
      peers::values_gradient(a_, grad_y_.data(), x_.data(), task_.batch, task_.width,
                             grad_values_.data());
      backward_(grad_y_.data(), grad_x_.data());
    }
    return watch.seconds();
  }

  void poison() override {
    for (const Tensor& output : outputs()) fill_with_nan(output);
  }

  std::vector<Tensor> outputs() const override {
    return {y_.tensor(), grad_values_.tensor(), grad_x_.tensor()};
  }

 private:
  peers::Pattern a_;
  Task task_;
  Matrix transpose_;
  BatchedProduct<T> forward_;
  BatchedProduct<T> backward_;
  Buffer<T> x_;
  Buffer<T> y_;
  Buffer<T> grad_y_;
  Buffer<T> grad_values_;
  Buffer<T> grad_x_;
};

// A training step on a pattern that is new every time. Only the outputs are made beforehand.
template <class T>
class Once final : public Contender {
 public:
  using Run = void (*)(const peers::BothProducts<T>&);

  Once(const Problem& problem, Run run)
      : run_(run),
        a_(pattern_of(problem.matrix())),
        width_(problem.task().width),
        values_(tensor(problem.matrix().values).to(problem.task().dtype)),
        x_(problem.x()),
        y_(problem.y()),
        grad_y_(problem.grad_y()),
        grad_values_(problem.matrix().nnz()),
        grad_x_(problem.x().numel()) {}

  double time(std::int64_t calls) override {
    const Stopwatch watch;
    for (std::int64_t call = 0; call < calls; ++call) {
      run_({a_, values_.data(), width_, x_.data(), y_.data(), grad_y_.data(), grad_x_.data()});
      peers::values_gradient(a_, grad_y_.data(), x_.data(), 1, width_, grad_values_.data());
    }
    return watch.seconds();
  }

  void poison() override {
    for (const Tensor& output : outputs()) fill_with_nan(output);
  }

  std::vector<Tensor> outputs() const override {
    return {y_.tensor(), grad_values_.tensor(), grad_x_.tensor()};
  }

 private:
  Run run_;
  peers::Pattern a_;
  std::int32_t width_;
  Buffer<T> values_;
  Buffer<T> x_;
  Buffer<T> y_;
  Buffer<T> grad_y_;
  Buffer<T> grad_values_;
  Buffer<T> grad_x_;
};

std::unique_ptr<Contender> contender(const Problem& problem, const peers::OnceMethod& method) {
  if (problem.task().dtype == DType::float32) {
    return std::make_unique<Once<float>>(problem, method.run_float32);
  }
  return std::make_unique<Once<double>>(problem, method.run_float64);
}

template <class T>
std::unique_ptr<Contender> contender(const Problem& problem, peers::Prepare<T> prepare,
                                     Route route) {
  if (problem.task().training()) return std::make_unique<Training<T>>(problem, prepare, route);
  return std::make_unique<Forward<T>>(problem, prepare, route);
}

}  // namespace

std::vector<Entrant> peer_entrants(const Problem& problem, const peers::Library& library) {
  std::vector<Entrant> entrants;
  if (problem.task().once()) {
    for (const peers::OnceMethod& method : library.once_methods) {
      entrants.push_back({library.name, method.name, contender(problem, method)});
    }
    return entrants;
  }
  for (const peers::Method& method : library.methods) {
    for (const Route route : routes_for(problem.task(), library.kind)) {
      entrants.push_back({library.name, method.name.empty() ? label(route) : method.name,
                          problem.task().dtype == DType::float32
                              ? contender(problem, method.prepare_float32, route)
                              : contender(problem, method.prepare_float64, route)});
    }
  }
  return entrants;
}

}  // namespace spgrad::bench
