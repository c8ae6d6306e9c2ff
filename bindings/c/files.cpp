#include <algorithm>
#include <limits>
#include <spgrad/io.hpp>

#include "bindings/c/handles.hpp"

using namespace spgrad;
using namespace spgrad::detail;
using namespace spgrad::detail::capi;

namespace {

FileLimits to_limits(const spgrad_file_limits* pointer) {
  const spgrad_file_limits given = read_options(pointer, "limits");
  FileLimits limits;
  const auto take = []<class T>(T& limit, std::uint64_t value) {
    constexpr std::uint64_t most = std::numeric_limits<T>::max();
    if (value != 0) limit = static_cast<T>(std::min(value, most));
  };
  take(limits.line_bytes, given.line_bytes);
  take(limits.header_bytes, given.header_bytes);
  take(limits.nesting, given.nesting);
  take(limits.decompressed_bytes, given.decompressed_bytes);
  take(limits.shape_bytes, given.shape_bytes);
  take(limits.comment_bytes, given.comment_bytes);
  take(limits.extent, given.extent);
  take(limits.rank, given.rank);
  return limits;
}

// The arguments of a load, checked.
struct Request {
  Request(const char* file, const char* tensor, spgrad_dtype wanted, const spgrad_file_limits* caps)
      : path(required(file, "path")),
        name(tensor),
        dtype(to_file_dtype(wanted)),
        limits(to_limits(caps)) {}

  AnySparse matrix() const {
    return name != nullptr ? load_csr(path, name, dtype, limits) : load_csr(path, dtype, limits);
  }

  Tensor dense() const {
    return name != nullptr ? load_dense(path, name, dtype, limits)
                           : load_dense(path, dtype, limits);
  }

  const char* path;
  const char* name;  // may be null
  std::optional<DType> dtype;
  FileLimits limits;
};

}  // namespace

spgrad_status spgrad_matrix_load(const char* path, spgrad_dtype dtype, spgrad_matrix** out) {
  return create(__func__, out, [&] { return Request(path, nullptr, dtype, nullptr).matrix(); });
}

spgrad_status spgrad_matrix_load_with(const char* path, const char* name, spgrad_dtype dtype,
                                      const spgrad_file_limits* limits, spgrad_matrix** out) {
  return create(__func__, out, [&] { return Request(path, name, dtype, limits).matrix(); });
}

spgrad_status spgrad_matrix_save(const spgrad_matrix* matrix, const char* path) {
  return guarded(__func__, [&] { spgrad::save(required(path, "path"), unfrozen(matrix)); });
}

spgrad_status spgrad_tensor_load(const char* path, spgrad_dtype dtype, spgrad_tensor** out) {
  return create(__func__, out, [&] { return Request(path, nullptr, dtype, nullptr).dense(); });
}

spgrad_status spgrad_tensor_load_with(const char* path, const char* name, spgrad_dtype dtype,
                                      const spgrad_file_limits* limits, spgrad_tensor** out) {
  return create(__func__, out, [&] { return Request(path, name, dtype, limits).dense(); });
}

spgrad_status spgrad_tensor_names(const char* path, const spgrad_file_limits* limits,
                                  void (*visit)(const char* name, void* context), void* context) {
  return guarded(__func__, [&] {
    required(visit, "visit");
    const auto names = tensor_names(required(path, "path"), to_limits(limits));
    const OpScope callers_code = OpScope::suspended();
    for (const std::string& name : names) visit(name.c_str(), context);
  });
}

spgrad_status spgrad_tensor_save(const spgrad_tensor* tensor, const char* path) {
  return guarded(__func__, [&] { spgrad::save(required(path, "path"), tensor_of(tensor)); });
}
