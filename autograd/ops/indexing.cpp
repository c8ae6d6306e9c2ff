// Reading and writing at lists of positions.
#include <algorithm>
#include <numeric>
#include <spgrad/dense_ops.hpp>

#include "autograd/engine/recorder.hpp"
#include "autograd/ops/ops.hpp"
#include "src/core/strides.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/index_list.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/write_gate.hpp"

namespace spgrad {

using namespace detail;

namespace {

// An index_put, with the target seen as [indexed dimensions, the others].
struct Put {
  Shape target;                            // those two extents
  Shape values;                            // what the values broadcast to
  std::int64_t count = 0;                  // of index tuples
  std::shared_ptr<const IndexMap> rows{};  // of the target, for each row that is written
  std::shared_ptr<const IndexMap> kept{};  // the rows of the values that win; null for all

  // The values as the rows to write.
  Tensor arrange(const Tensor& given) const {
    const Tensor all = given.expand(values).reshape({count, target[1]});
    return kept ? gather(all, 0, *kept) : all;
  }
};

Shape check_indices(const Tensor& x, const std::vector<Tensor>& indices) {
  if (indices.empty() || indices.size() > x.shape().size()) {
    fail<IndexError>("there are {} index tensors for shape {}; give one for each leading dimension",
                     indices.size(), x.shape());
  }
  Shape shape;
  for (const Tensor& index : indices) {
    check_index_tensor(index, x.device());
    shape = check_broadcast(shape, index.shape());
  }
  return shape;
}

// The row of the target that each index tuple names. If an index has no data, no row is written.
HostVector<std::int64_t> flatten(const Tensor& x, const std::vector<Tensor>& indices,
                                 const Shape& shape) {
  const auto has_no_data = [](const Tensor& index) { return index.device() == Device::meta(); };
  if (std::any_of(indices.begin(), indices.end(), has_no_data)) return {};
  checked_bytes(element_count(shape), sizeof(std::int64_t));
  HostVector<std::int64_t> rows(element_count(shape), 0);
  for (std::size_t d = 0; d < indices.size(); ++d) {
    const Tensor host = raw::on_device(indices[d], Device::cpu()).expand(shape);
    const Tensor wide = raw::contiguous(raw::as_dtype(host, DType::int64));
    const std::int64_t stride = element_count(subshape(x.shape(), d + 1, indices.size()));
    auto row = rows.begin();
    for (const std::int64_t index : wide.data<std::int64_t>()) {
      *row++ += resolve_index(index, d, x.shape()[d]) * stride;
    }
  }
  return rows;
}

// Of the writes to each row, the last.
HostVector<std::int64_t> last_writes(const HostVector<std::int64_t>& rows) {
  HostVector<std::int64_t> order(rows.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return rows[a] < rows[b]; });
  const auto same_row = [&](auto a, auto b) { return rows[a] == rows[b]; };
  order.erase(std::unique(order.begin(), order.end(), same_row), order.end());
  return order;
}

Put plan_put(const Tensor& x, const std::vector<Tensor>& indices, const Tensor& values,
             bool accumulate) {
  check_alike(x, values);
  const Shape index_shape = check_indices(x, indices);
  const Shape trailing = subshape(x.shape(), indices.size(), x.shape().size());
  Put put{{element_count(subshape(x.shape(), 0, indices.size())), element_count(trailing)},
          join(index_shape, trailing)};
  check_shape(put.values);
  check_broadcasts_to(values.shape(), put.values);

  const HostVector<std::int64_t> rows = flatten(x, indices, index_shape);
  put.count = element_count(index_shape);
  if (accumulate && std::ssize(rows) == put.count) {
    put.rows = IndexMap::from(rows, put.target[0], false);
    return put;
  }
  const HostVector<std::int64_t> kept = last_writes(rows);
  const std::int64_t size = std::ssize(kept);
  put.kept = IndexMap::from(kept, put.count, true);
  put.rows = IndexMap::of(size, put.target[0], true, [&](auto i) { return rows[kept[i]]; });
  return put;
}

// `target` is contiguous, and `source` has one row for each position of the map.
void write_rows(const Tensor& target, const Tensor& source, const IndexMap& map, bool accumulate) {
  const Lines out{view_of(target).data, target.dtype(), 1, map.range(), source.shape()[1]};
  backend_of(target).scatter(out, lines_along(view_of(raw::contiguous(source)), 0), map,
                             accumulate);
}

Tensor put_rows(const Tensor& x, const Tensor& source, const IndexMap& map, bool accumulate) {
  Recorder op(x, source);
  const Tensor out = raw::copy(x, x.dtype());
  write_rows(out, source, map, accumulate);
  return op.finish(
      out, [map = map.shared_from_this(), rows = source.shape(), accumulate](Backward& pass) {
        const Tensor g = pass.grad();
        if (pass.needs(0)) {
          pass.set(0, accumulate ? g : put_rows(g, raw::filled(rows, options_of(g)), *map, false));
        }
        if (pass.needs(1)) pass.set(1, gather(g.reshape({map->range(), rows[1]}), 0, *map));
      });
}

}  // namespace

Tensor detail::gather(const Tensor& x, std::size_t dim, const IndexMap& map) {
  Recorder op(x);
  return op.finish(raw::gather(x, dim, map), [dim, map = map.shared_from_this()](Backward& pass) {
    const Tensor g = pass.grad();
    if (4 * map->size() >= map->range()) return pass.set(0, scatter_add(g, dim, *map));
    const Lines lines = lines_along(view_of(g), dim);
    set_part(pass, {g, Gathered{lines.outer, lines.inner, map}});
  });
}

Tensor detail::scatter_add(const Tensor& x, std::size_t dim, const IndexMap& map) {
  Recorder op(x);
  return op.finish(raw::scatter_add(x, dim, map),
                   [dim, map = map.shared_from_this()](Backward& pass) {
                     pass.set(0, gather(pass.grad(), dim, *map));
                   });
}

Tensor index_select(const Tensor& x, int dim, Indices indices) {
  const OpScope scope("index_select");
  const std::size_t d = resolve_dim(dim, x.shape().size());
  return gather(x, d, *IndexList(indices, "indices", x.device()).positions(x.shape()[d]));
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Tensor& values,
                 bool accumulate) {
  const OpScope scope("index_put");
  const Put put = plan_put(x, indices, values, accumulate);
  return put_rows(x, put.arrange(values), *put.rows, accumulate);
}

Tensor& Tensor::index_put_(const std::vector<Tensor>& indices, const Tensor& values,
                           bool accumulate) {
  const OpScope scope("index_put_");
  const Put put = plan_put(*this, indices, values, accumulate);
  Write gate(*this);
  const Tensor source = put.arrange(gate.read(values));
  const Tensor target = raw::contiguous(*this);
  write_rows(target, source, *put.rows, accumulate);
  if (!is_contiguous()) backend_of(*this).copy(impl_->view, view_of(target));
  gate.done();
  return *this;
}

}  // namespace spgrad
