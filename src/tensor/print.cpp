#include "src/tensor/print.hpp"

#include <algorithm>
#include <ostream>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad {
namespace detail {
namespace {

constexpr std::int64_t max_shown_elements = 200;
constexpr std::int64_t shown_at_each_edge = 3;

std::string number_text(const Tensor& element) {
  if (is_integer(element.dtype())) return std::to_string(element.item<std::int64_t>());
  const auto value = element.item<std::complex<double>>();
  if (!is_complex(element.dtype())) return fmt::format("{:.6g}", value.real());
  return fmt::format("{:.6g}{:+.6g}i", value.real(), value.imag());
}

// Pads each number to `width`, which it raises to the widest that it meets.
std::string nested_text(const Tensor& tensor, bool abridge, std::size_t indent,
                        std::size_t& width) {
  const std::size_t rank = tensor.shape().size();
  if (rank == 0) {
    const std::string number = number_text(tensor);
    width = std::max(width, number.size());
    return std::string(width - number.size(), ' ') + number;
  }
  const std::string separator =
      rank == 1 ? ", " : fmt::format(",{:\n<{}}{:{}}", "", rank - 1, "", indent + 1);
  std::string text = "[";
  for (const std::int64_t i : shown_indices(tensor.shape()[0], abridge)) {
    if (i != 0) text += separator;
    text += i < 0 ? "..." : nested_text(tensor.select(0, i), abridge, indent + 1, width);
  }
  return text + "]";
}

}  // namespace

std::vector<std::int64_t> shown_indices(std::int64_t extent, bool abridge) {
  std::vector<std::int64_t> indices;
  for (std::int64_t i = 0; i < extent; ++i) {
    if (abridge && i == shown_at_each_edge && extent > 2 * shown_at_each_edge) {
      indices.push_back(-1);
      i = extent - shown_at_each_edge;
    }
    indices.push_back(i);
  }
  return indices;
}

std::string elements_text(const Tensor& tensor, std::size_t indent) {
  if (tensor.device() == Device::meta()) return "...";
  if (tensor.numel() == 0) return "[]";
  const bool abridge = tensor.numel() > max_shown_elements;
  std::size_t width = 0;
  nested_text(tensor.detach(), abridge, indent, width);  // only to find the width
  return nested_text(tensor.detach(), abridge, indent, width);
}

std::string properties_text(const Tensor& tensor, const Shape& shape) {
  std::string text = fmt::format("{} {}", tensor.dtype(), shape);
  if (tensor.device() != Device::cpu()) text += ", " + to_text(tensor.device());
  if (tensor.requires_grad()) text += ", requires_grad";
  if (tensor.is_inference()) text += ", inference";
  return text;
}

}  // namespace detail

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  const detail::OpScope scope("print");
  const std::string opening = "Tensor(";
  return out << opening + detail::elements_text(tensor, opening.size()) + ", " +
                    detail::properties_text(tensor, tensor.shape()) + ")";
}

}  // namespace spgrad
