#include "support/oracle.hpp"

#include <Eigen/Core>
#include <Eigen/SVD>
#include <algorithm>
#include <cstddef>
#include <span>
#include <spgrad/factories.hpp>

namespace spgrad::test::oracle {
namespace {

using Complex = std::complex<double>;
using Matrix = Eigen::Matrix<Complex, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

std::int64_t count(const Shape& shape) {
  std::int64_t total = 1;
  for (const std::int64_t extent : shape) total *= extent;
  return total;
}

Shape without_last(std::size_t dropped, const Shape& shape) {
  return std::span(shape.begin(), shape.size() - std::min(dropped, shape.size()));
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape both = a;
  for (std::size_t i = 1; i <= b.size(); ++i) {
    if (b[b.size() - i] != 1) both[a.size() - i] = b[b.size() - i];
  }
  return both;
}

// The row-major position in `narrow` that broadcasts to position `index` of `wide`.
std::int64_t source_of(std::int64_t index, const Shape& wide, const Shape& narrow) {
  std::int64_t source = 0;
  std::int64_t stride = 1;
  for (std::size_t i = 1; i <= narrow.size(); ++i) {
    const std::int64_t extent = narrow[narrow.size() - i];
    if (extent != 1) source += index % extent * stride;
    index /= wide[wide.size() - i];
    stride *= extent;
  }
  return source;
}

// A batch of row-major matrices.
struct Stack {
  Shape batch;
  std::int64_t height;
  std::int64_t width;
  std::vector<Complex> elements =
      std::vector<Complex>(static_cast<std::size_t>(count(batch) * height * width));

  Eigen::Map<Matrix> operator[](std::int64_t item) {
    return {elements.data() + item * height * width, height, width};
  }
  // The matrix that broadcasts to `item` of a wider batch.
  Eigen::Map<Matrix> at(std::int64_t item, const Shape& wide) {
    return (*this)[source_of(item, wide, batch)];
  }
};

// A vector is a row on the left of a product, and a column on the right.
enum class Side { left, right };

Stack stack_of(const Tensor& x, Side side = Side::left) {
  const Shape& shape = x.shape();
  const auto elements = x.to_vector<Complex>();
  if (shape.size() > 1) {
    return {without_last(2, shape), shape[shape.size() - 2], shape.back(), elements};
  }
  return side == Side::left ? Stack{{}, 1, shape[0], elements} : Stack{{}, shape[0], 1, elements};
}

// The one place that multiplies, so that Eigen's product is compiled once.
void add_product(Eigen::Map<Matrix> total, const Matrix& a, const Matrix& b) {
  total.noalias() += a * b;
}

}  // namespace

Tensor scatter(const Entries& entries, const Tensor& values) {
  Stack dense{without_last(1, values.shape()), entries.height, entries.width};
  const auto elements = values.to_vector<Complex>();
  auto value = elements.begin();
  for (std::int64_t item = 0; item < count(dense.batch); ++item) {
    for (std::size_t i = 0; i < entries.rows.size(); ++i) {
      dense[item](entries.rows[i], entries.cols[i]) += *value++;
    }
  }
  Shape shape = dense.batch;
  shape.push_back(entries.height);
  shape.push_back(entries.width);
  return tensor(dense.elements, shape);
}

Tensor gather(const Entries& entries, const Tensor& dense) {
  Stack stack = stack_of(dense);
  std::vector<Complex> values;
  for (std::int64_t item = 0; item < count(stack.batch); ++item) {
    for (std::size_t i = 0; i < entries.rows.size(); ++i) {
      values.push_back(stack[item](entries.rows[i], entries.cols[i]));
    }
  }
  Shape shape = stack.batch;
  shape.push_back(std::ssize(entries.rows));
  return tensor(values, shape);
}

Tensor product(const Tensor& a, const Tensor& b) {
  Stack left = stack_of(a, Side::left);
  Stack right = stack_of(b, Side::right);
  Stack result{broadcast(left.batch, right.batch), left.height, right.width};
  for (std::int64_t item = 0; item < count(result.batch); ++item) {
    add_product(result[item], left.at(item, result.batch), right.at(item, result.batch));
  }
  Shape shape = result.batch;
  if (a.shape().size() > 1) shape.push_back(result.height);
  if (b.shape().size() > 1) shape.push_back(result.width);
  return tensor(result.elements, shape);
}

Gradients product_gradients(const Tensor& a, const Tensor& b, const Tensor& upstream) {
  Stack left = stack_of(a, Side::left);
  Stack right = stack_of(b, Side::right);
  const Shape batch = broadcast(left.batch, right.batch);
  Stack result{batch, left.height, right.width, upstream.to_vector<Complex>()};
  Stack of_left{left.batch, left.height, left.width};
  Stack of_right{right.batch, right.height, right.width};
  for (std::int64_t item = 0; item < count(batch); ++item) {
    add_product(of_left.at(item, batch), result[item], right.at(item, batch).adjoint());
    add_product(of_right.at(item, batch), left.at(item, batch).adjoint(), result[item]);
  }
  return {tensor(of_left.elements, a.shape()), tensor(of_right.elements, b.shape())};
}

Tensor transposed(const Tensor& matrix) {
  Stack source = stack_of(matrix);
  Stack result{{}, source.width, source.height};
  result[0] = source[0].transpose();
  return tensor(result.elements, {result.height, result.width});
}

Tensor pseudo_inverse(const Tensor& matrix) {
  Stack source = stack_of(matrix);
  // Zeros make it square, which spares the compiler Eigen's QR.
  const std::int64_t size = std::max(source.height, source.width);
  Matrix square = Matrix::Zero(size, size);
  square.topLeftCorner(source.height, source.width) = source[0];
  constexpr int both = int{Eigen::ComputeFullU} | int{Eigen::ComputeFullV};
  const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> svd(square, both);
  Stack result{{}, source.width, source.height};
  for (std::int64_t k = 0; k < size && svd.singularValues()[k] > 1e-12 * svd.singularValues()[0];
       ++k) {
    result[0] += svd.matrixV()
                     .col(k)
                     .head(source.width)
                     .lazyProduct(svd.matrixU().col(k).head(source.height).adjoint()) /
                 svd.singularValues()[k];
  }
  return tensor(result.elements, {result.height, result.width});
}

Tensor scaled(Complex factor, const Tensor& x) {
  auto elements = x.to_vector<Complex>();
  for (Complex& element : elements) element *= factor;
  return tensor(elements, x.shape());
}

Tensor plus(const Tensor& x, const Tensor& y) {
  auto totals = x.to_vector<Complex>();
  const auto terms = y.to_vector<Complex>();
  std::int64_t index = 0;
  for (Complex& total : totals) {
    total += terms[static_cast<std::size_t>(source_of(index++, x.shape(), y.shape()))];
  }
  return tensor(totals, x.shape());
}

Tensor summed_to(const Shape& shape, const Tensor& x) {
  std::vector<Complex> totals(static_cast<std::size_t>(count(shape)));
  std::int64_t index = 0;
  for (const Complex term : x.to_vector<Complex>()) {
    totals[static_cast<std::size_t>(source_of(index++, x.shape(), shape))] += term;
  }
  return tensor(totals, shape);
}

}  // namespace spgrad::test::oracle
