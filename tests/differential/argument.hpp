// The arguments of a call, as the types that the API takes.
#pragma once

#include <complex>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calls.hpp"

namespace spgrad::differential {

using Integers = std::vector<std::int64_t>;

// One argument, which converts to the type that a parameter asks for.
class Argument {
 public:
  Argument(const nlohmann::json& source, const Variables& variables)
      : source_(source), variables_(variables) {}

  template <class T>
  T as() const {
    return source_.get<T>();
  }
  bool is_null() const { return source_.is_null(); }
  std::size_t size() const { return source_.size(); }
  Argument operator[](std::size_t i) const { return {source_.at(i), variables_}; }

  Value value() const {
    return source_.is_string() ? variables_.at(as<std::string>()) : Value(scalar());
  }
  Tensor tensor() const { return std::get<Tensor>(value()); }
  std::optional<Tensor> optional() const {
    return is_null() ? std::nullopt : std::optional(tensor());
  }
  Shape shape() const { return as<Integers>(); }

  // A complex number is [real, imaginary].
  Scalar scalar() const {
    if (source_.is_array()) return std::complex((*this)[0].as<double>(), (*this)[1].as<double>());
    return as<double>();
  }

  std::optional<Scalar> optional_scalar() const {
    return is_null() ? std::nullopt : std::optional(scalar());
  }

  template <class T>
  std::vector<T> list() const {
    std::vector<T> items;
    for (std::size_t i = 0; i < size(); ++i) items.push_back(std::get<T>((*this)[i].value()));
    return items;
  }

  // Rows of blocks, with null for a gap.
  template <class S>
  std::vector<std::vector<std::optional<S>>> grid() const {
    std::vector<std::vector<std::optional<S>>> rows(size());
    for (std::size_t i = 0; i < size(); ++i) {
      for (std::size_t j = 0; j < (*this)[i].size(); ++j) {
        const Argument block = (*this)[i][j];
        rows[i].push_back(block.is_null() ? std::nullopt
                                          : std::optional(std::get<S>(block.value())));
      }
    }
    return rows;
  }

  std::vector<Tensor> index_tensors() const {
    std::vector<Tensor> indices;
    for (const Integers& index : as<std::vector<Integers>>()) {
      indices.push_back(spgrad::tensor(index));
    }
    return indices;
  }

  template <class T>
  T choice(const std::map<std::string, T>& choices) const {
    return choices.at(as<std::string>());
  }
  DType dtype() const {
    return choice<DType>(
        {{"float64", DType::float64}, {"complex128", DType::complex128}, {"int64", DType::int64}});
  }
  Method method() const {
    return choice<Method>({{"automatic", Method::automatic},
                           {"cholesky", Method::cholesky},
                           {"ldl", Method::ldl},
                           {"lu", Method::lu},
                           {"cg", Method::cg},
                           {"minres", Method::minres},
                           {"bicgstab", Method::bicgstab},
                           {"gmres", Method::gmres}});
  }
  Activation activation() const {
    return choice<Activation>({{"none", Activation::none},
                               {"relu", Activation::relu},
                               {"gelu", Activation::gelu},
                               {"silu", Activation::silu}});
  }
  Triangle triangle() const {
    return choice<Triangle>({{"lower", Triangle::lower}, {"upper", Triangle::upper}});
  }

 private:
  const nlohmann::json& source_;
  const Variables& variables_;
};

}  // namespace spgrad::differential
