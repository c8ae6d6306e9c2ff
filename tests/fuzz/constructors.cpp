// Fuzzes csr, csr_from_unsorted and coo. They must accept just the arguments that are valid, and
// what they accept must behave as the matrix that those describe.
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "fuzzer.hpp"

namespace spgrad::fuzz {
namespace {

using List = std::vector<std::int64_t>;
using Position = std::pair<std::int64_t, std::int64_t>;

enum class Constructor { csr, csr_from_unsorted, coo };
constexpr std::array names = {"csr", "csr_from_unsorted", "coo"};

enum class IndexType { int8, uint8, int32, int64, uint64, strided_tensor };

struct Arguments {
  Constructor constructor;
  IndexType index_type;
  std::int64_t height, width;
  std::int64_t value_count;
  List rows;  // offsets, but for coo
  List cols;
};

// Mostly the byte itself, and otherwise a number at which some type or limit ends.
std::int64_t number(char byte) {
  constexpr std::int64_t two_31 = std::int64_t{1} << 31;
  constexpr std::array<std::int64_t, 8> edges = {-1,      two_31 - 2, two_31 - 1, two_31,
                                                 -two_31, 2 * two_31, INT64_MAX,  INT64_MIN};
  const auto code = static_cast<std::uint8_t>(byte);
  return code < 192 ? code : edges[code % edges.size()];
}

// Bytes: the constructor, the index type, the size, the counts of values and of rows, the indices.
Arguments decode(std::string_view input) {
  const auto next = [&] {
    const char byte = input.empty() ? '\0' : input.front();
    input.remove_prefix(input.empty() ? 0 : 1);
    return byte;
  };
  const auto count = [&] { return static_cast<std::uint8_t>(next()); };
  Arguments given{static_cast<Constructor>(count() % names.size()),
                  static_cast<IndexType>(count() % 6),
                  number(next()),
                  number(next()),
                  count(),
                  List(count()),
                  {}};
  for (std::int64_t& row : given.rows) row = number(next());
  while (!input.empty()) given.cols.push_back(number(next()));
  return given;
}

// The position of each entry, if the arguments are valid.
std::optional<std::vector<Position>> positions(const Arguments& given) {
  const auto& [constructor, index_type, height, width, count, rows, cols] = given;
  if (std::min(height, width) < 0 || std::max(height, width) > INT32_MAX) return std::nullopt;
  if (std::ssize(cols) != count) return std::nullopt;

  std::vector<Position> result;
  if (constructor == Constructor::coo) {
    if (std::ssize(rows) != count) return std::nullopt;
    for (std::int64_t e = 0; e < count; ++e) result.emplace_back(rows[e], cols[e]);
  } else {
    if (std::ssize(rows) != height + 1 || rows.front() != 0 || rows.back() != count ||
        !std::ranges::is_sorted(rows)) {
      return std::nullopt;
    }
    for (std::int64_t r = 0; r < height; ++r) {
      for (std::int64_t e = rows[r]; e < rows[r + 1]; ++e) result.emplace_back(r, cols[e]);
    }
  }
  for (const auto& [r, c] : result) {
    if (r < 0 || r >= height || c < 0 || c >= width) return std::nullopt;
  }
  const bool rises = std::ranges::adjacent_find(result, std::greater_equal{}) == result.end();
  if (constructor == Constructor::csr && !rises) return std::nullopt;
  return result;
}

// Values are 1, 2, 3..., and x[c] is c + 1, so every sum is exact.
template <Sparse S>
void check_matrix(const S& a, const Tensor& values, const std::vector<Position>& where) {
  std::map<Position, double> sums;
  for (std::size_t e = 0; e < where.size(); ++e) sums[where[e]] += static_cast<double>(e + 1);

  const auto entries_of = [](const CooTensor& matrix) {
    const CooTensor merged = matrix.coalesce();
    const auto stored = merged.values().to_vector<double>();
    std::vector<std::pair<const Position, double>> entries;
    entries.reserve(stored.size());
    for (std::size_t e = 0; e < stored.size(); ++e) {
      entries.emplace_back(Position{merged.row_indices()[e], merged.col_indices()[e]}, stored[e]);
    }
    return entries;
  };
  require(std::ranges::equal(entries_of(a.to_coo()), sums), "the entries are those given");
  require(std::ranges::equal(entries_of(a.to_coo().transpose().transpose()), sums),
          "two transposes cancel");

  const std::int64_t height = a.shape()[0];
  const std::int64_t width = a.shape()[1];
  if (std::max(height, width) > 256) return;  // the rest costs by the shape
  std::vector<double> x(width), product(height), column_sums(width), values_grad;
  std::iota(x.begin(), x.end(), 1);
  for (const auto& [position, value] : sums) {
    product[position.first] += value * x[position.second];
    column_sums[position.second] += value;
  }
  values_grad.reserve(where.size());
  for (const Position& position : where) values_grad.push_back(x[position.second]);

  const Tensor operand = tensor(x).requires_grad_();
  const Tensor y = matmul(a, operand);
  require(y.to_vector<double>() == product, "the product is right");
  const auto grads = grad(sum(y), {values, operand});
  require(grads[0].to_vector<double>() == values_grad, "the values' gradient is right");
  require(grads[1].to_vector<double>() == column_sums, "the operand's gradient is right");
}

// `given` has the same numbers as `rows` and `cols`.
bool construct(const Arguments& given, const Indices& rows, const Indices& cols) {
  std::vector<double> numbers(given.value_count);
  std::iota(numbers.begin(), numbers.end(), 1);
  const Tensor values = tensor(numbers).requires_grad_();
  const Shape size = {given.height, given.width};
  const auto where = positions(given);
  const char* op = names[static_cast<std::size_t>(given.constructor)];

  const auto attempt = [&](auto make) {
    std::optional<decltype(make(rows, cols, values, size))> made;
    try {
      made = make(rows, cols, values, size);
    } catch (const ShapeError& error) {
      require_wording(error, op);
    } catch (const IndexError& error) {
      require_wording(error, op);
    }
    require(made.has_value() == where.has_value(), "just the valid arguments are accepted");
    if (made) check_matrix(*made, values, *where);
    return made.has_value();
  };
  if (given.constructor == Constructor::coo) return attempt(coo);
  return attempt(given.constructor == Constructor::csr ? csr : csr_from_unsorted);
}

template <class T>
bool construct_from(Arguments given) {
  const std::vector<T> rows(given.rows.begin(), given.rows.end());
  const std::vector<T> cols(given.cols.begin(), given.cols.end());
  // A uint64 that turns negative here is as far out of range as it was.
  given.rows.assign(rows.begin(), rows.end());
  given.cols.assign(cols.begin(), cols.end());
  return construct(given, rows, cols);
}

// Every other element of a longer tensor.
Tensor strided(const List& list) {
  List spread(2 * list.size(), -1);
  for (std::size_t i = 0; i < list.size(); ++i) spread[2 * i] = list[i];
  return tensor(spread).slice(0, 0, std::ssize(spread), 2);
}

}  // namespace

std::vector<std::string> seeds() {
  constexpr char largest = static_cast<char>(194);  // 2³¹ − 1
  constexpr char last_index = static_cast<char>(193);
  return {
      {0, 3, 2, 3, 3, 3, /* offsets */ 0, 2, 3, /* columns */ 0, 2, 1},
      {0, 0, 0, 0, 0, 1, 0},
      {1, 5, 2, 3, 4, 3, /* offsets */ 0, 3, 4, /* columns */ 2, 0, 2, 1},
      {1, 4, 1, largest, 2, 2, /* offsets */ 0, 2, /* columns */ last_index, 0},
      {2, 1, 3, 2, 3, 3, /* rows */ 2, 0, 2, /* columns */ 1, 0, 1},
      {2, 2, largest, largest, 2, 2, /* rows */ last_index, 0, /* columns */ 5, last_index},
  };
}

bool accepts(std::string_view input) {
  const Arguments given = decode(input);
  switch (given.index_type) {
    case IndexType::int8:
      return construct_from<std::int8_t>(given);
    case IndexType::uint8:
      return construct_from<std::uint8_t>(given);
    case IndexType::int32:
      return construct_from<std::int32_t>(given);
    case IndexType::int64:
      return construct_from<std::int64_t>(given);
    case IndexType::uint64:
      return construct_from<std::uint64_t>(given);
    case IndexType::strided_tensor:
      break;
  }
  return construct(given, strided(given.rows), strided(given.cols));
}

}  // namespace spgrad::fuzz
