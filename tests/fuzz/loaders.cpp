#include "loaders.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "fuzzer.hpp"
#include "io/scratch_folder.hpp"

namespace spgrad::fuzz {
namespace {

namespace fs = std::filesystem;

// Low enough for short inputs to reach each, and for libFuzzer to see memory that none bounds.
constexpr FileLimits limits = {.line_bytes = 512,
                               .header_bytes = 2048,
                               .decompressed_bytes = 1 << 16,
                               .shape_bytes = 1 << 16,
                               .comment_bytes = 1024};

const fs::path& folder() {
  static const io_test::ScratchFolder scratch;
  return scratch.folder();
}

// Only a shape may ask for more memory than there is, and in load_coo a shape costs nothing. As the
// loaders share their readers, a count that nothing has checked shows there.
template <class Load>
auto attempt(std::string_view op, bool pays_for_shape, Load load)
    -> std::optional<std::invoke_result_t<Load>> {
  try {
    return load();
  } catch (const FileError& error) {
    require_wording(error, op);
  } catch (const MemoryError& error) {
    require(pays_for_shape, error.what());
  }
  return std::nullopt;
}

// NaN is the same as NaN.
bool same_values(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (is_integer(a.dtype())) return a.to_vector<std::int64_t>() == b.to_vector<std::int64_t>();
  using Complex = std::complex<double>;
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return std::ranges::equal(
      a.to_vector<Complex>(), b.to_vector<Complex>(),
      [&](Complex x, Complex y) { return same(x.real(), y.real()) && same(x.imag(), y.imag()); });
}

bool same_entries(const CooTensor& a, const CooTensor& b) {
  return a.shape() == b.shape() && std::ranges::equal(a.row_indices(), b.row_indices()) &&
         std::ranges::equal(a.col_indices(), b.col_indices()) &&
         same_values(a.values(), b.values());
}

// The loaders sum floating duplicates in double, and round once.
CooTensor summed(const CooTensor& listed) {
  const DType dtype = listed.dtype();
  if (is_integer(dtype)) return listed.coalesce();
  return listed.to(is_complex(dtype) ? DType::complex128 : DType::float64).coalesce().to(dtype);
}

// The loaders build patterns unchecked, so the constructors check them here, and throw.
void check_sparse(const CooTensor& listed, const std::optional<CsrTensor>& compressed) {
  coo(listed.row_indices(), listed.col_indices(), listed.values(), listed.shape());
  if (!compressed) return;
  csr(compressed->row_offsets(), compressed->col_indices(), compressed->values(),
      compressed->shape());
  require(same_entries(compressed->to_coo(), summed(listed)), "load_csr agrees with load_coo");
}

void check_saved(const CooTensor& matrix, bool as_text) {
  const fs::path path =
      folder() / (as_text || matrix.dtype() == DType::bfloat16 ? "saved.mtx" : "saved.npz");
  save(path, matrix);
  require(same_entries(load_coo(path, matrix.dtype()), matrix), "a saved matrix comes back");
}

void check_saved(const Tensor& dense) {
  if (dense.dtype() == DType::bfloat16) return;
  const fs::path path = folder() / "saved.npy";
  save(path, dense);
  require(same_values(load_dense(path), dense), "a saved tensor comes back");
}

bool same_entry(const Tensor& a, const Tensor& b) { return same_values(a, b); }
bool same_entry(const AnySparse& a, const AnySparse& b) {
  return same_entries(a.to_coo(), b.to_coo());
}

void check_saved(const StateDict& state) {
  const fs::path path = folder() / "saved.safetensors";
  // Another writer's file may have a complex tensor of the highest rank, which has no room here.
  const auto saved = attempt("save_state", false, [&] { return save_state(path, state), true; });
  if (!saved) return;
  const StateDict again = load_state(path);
  require(again.size() == state.size(), "a saved state has all its names");
  for (const auto& entry : state) {
    const auto is_back = [&]<class T>(const T& value) {
      return same_entry(std::get<T>(again.at(entry.first)), value);
    };
    require(std::visit(is_back, entry.second), "a saved state comes back");
  }
}

// `name` is one name or none.
template <class... Name>
bool loads_tensor(const fs::path& path, std::optional<DType> dtype, const Name&... name) {
  const auto listed =
      attempt("load_coo", false, [&] { return load_coo(path, name..., dtype, limits); });
  const auto compressed =
      attempt("load_csr", true, [&] { return load_csr(path, name..., dtype, limits); });
  const auto dense =
      attempt("load_dense", true, [&] { return load_dense(path, name..., dtype, limits); });

  require(listed || !compressed, "load_coo takes what load_csr does");
  if (listed) {
    require(!dtype || listed->dtype() == *dtype, "a matrix has the dtype that was asked for");
    check_sparse(*listed, compressed);
    check_saved(*listed, listed->nnz() % 4 != 0);
  }
  if (dense) {
    require(!dtype || dense->dtype() == *dtype, "a tensor has the dtype that was asked for");
    require(dense->is_contiguous(), "load_dense's result is contiguous");
    if (compressed) {
      require(same_values(compressed->to_dense(), *dense), "load_dense agrees with load_csr");
    }
    if (!listed) check_saved(*dense);
  }
  return listed || dense;
}

}  // namespace

bool loads(std::string_view content) {
  const fs::path path = folder() / "input";
  std::ofstream(path, std::ios::binary) << content;

  const auto names = attempt("tensor_names", false, [&] {
                       return tensor_names(path, limits);
                     }).value_or(std::vector<std::string>{});
  require(std::ranges::is_sorted(names), "the names are sorted");

  // Chosen by the length, so that the input alone reproduces a fault.
  constexpr std::size_t dtype_count = static_cast<std::size_t>(DType::int64) + 1;
  const auto other_dtype = static_cast<DType>(content.size() % dtype_count);
  bool loaded = loads_tensor(path, std::nullopt);
  if (loaded) loads_tensor(path, other_dtype);
  if (!names.empty()) {
    const std::string& name = names[content.size() % names.size()];
    if (loads_tensor(path, std::nullopt, name)) {
      loaded = true;
      loads_tensor(path, other_dtype, name);
    }
    // A pruned layer, and a matrix that is saved array by array, go by a name that isn't listed.
    if (const std::size_t end = name.find_last_of("_."); end != std::string::npos) {
      loads_tensor(path, other_dtype, name.substr(0, end));
    }
  }
  return loaded;
}

bool loads_state(std::string_view content) {
  put_beside_input("input", content);
  const fs::path path = folder() / "input";
  const auto state = attempt("load_state", false, [&] { return load_state(path, limits); });
  if (!state) return false;
  require(
      std::ranges::equal(tensor_names(path, limits), *state, {}, {}, &StateDict::value_type::first),
      "load_state agrees with tensor_names");
  check_saved(*state);
  return true;
}

void put_beside_input(const std::string& name, std::string_view content) {
  std::ofstream(folder() / name, std::ios::binary) << content;
}

void check_across_blocks(std::string_view text) {
  const auto load = [](const std::string& content) {
    const fs::path path = folder() / "input";
    std::ofstream(path, std::ios::binary) << content;
    return load_coo(path);
  };
  constexpr std::size_t block_bytes = 1 << 17;  // the line reader's
  const std::size_t cut = std::hash<std::string_view>()(text) % text.size();
  const std::string comment = std::string(block_bytes - cut - 1, '%') + '\n';
  require(same_entries(load(comment + std::string(text)), load(std::string(text))),
          "text reads the same wherever a block of it ends");
}

std::string framed_npy(std::string_view input) {
  const std::size_t end = input.find('\n');
  if (!input.starts_with('{') || end == std::string_view::npos) return std::string(input);
  return io_test::npy_with_dict(std::string(input.substr(0, end + 1)),
                                std::string(input.substr(end + 1)));
}

io_test::Members members_of(std::string_view input) {
  constexpr std::string_view marker = "~~";
  io_test::Members members;
  while (input.starts_with(marker)) {
    input.remove_prefix(marker.size());
    const std::string_view member = input.substr(0, input.find(marker));
    const std::string_view name = member.substr(0, member.find('\n'));
    members.emplace_back(name, member.substr(std::min(name.size() + 1, member.size())));
    input.remove_prefix(member.size());
  }
  return members;
}

}  // namespace spgrad::fuzz
