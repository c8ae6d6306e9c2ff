#include "src/tensor/index_list.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad::detail {

IndexList::IndexList(const Indices& indices, const char* what, Device target) : what_(what) {
  const auto& source = Access::source(indices);
  if (const auto* range = std::get_if<Access::IndexRange>(&source)) {
    range_ = *range;
  } else if (const auto* list = std::get_if<std::vector<std::int64_t>>(&source)) {
    range_ = {list->data(), list->size(), sizeof(std::int64_t), true};
  } else {
    const auto& tensor = std::get<Tensor>(source);
    if (!is_integer(tensor.dtype())) {
      fail<DTypeError>("{} is {}; use int32 or int64", what, tensor.dtype());
    }
    if (tensor.shape().size() != 1) {
      fail<ShapeError>("{} has shape {}; give it one dimension", what, tensor.shape());
    }
    const bool has_no_data = target == Device::meta() && tensor.device() == target;
    const Tensor& host =
        host_.emplace(has_no_data ? raw::filled(tensor.shape(), {tensor.dtype()})
                                  : raw::contiguous(raw::on_device(tensor, Device::cpu())));
    range_ = {view_of(host).data, static_cast<std::size_t>(host.numel()),
              element_size(host.dtype()), true};
  }
}

template <class T>
HostVector<T> IndexList::checked(std::int64_t low, std::int64_t end) const {
  HostVector<T> result(range_.size);
  const auto read = [&]<class From>(From index) {
    const auto* bytes = static_cast<const std::byte*>(range_.data);
    const auto is_outside = [&](From value) {
      return std::cmp_less(value, low) || std::cmp_greater_equal(value, end);
    };
    // A loop without a way out vectorises, so only a list that fails is searched.
    From least = 0;
    From most = 0;
    T* out = result.data();
    for (std::size_t i = 0, count = result.size(); i < count; ++i) {
      std::memcpy(&index, bytes + i * sizeof index, sizeof index);  // its type may be a synonym
      least = std::min(least, index);
      most = std::max(most, index);
      out[i] = static_cast<T>(+index);
    }
    for (std::size_t i = 0; (is_outside(least) || is_outside(most)) && i < result.size(); ++i) {
      std::memcpy(&index, bytes + i * sizeof index, sizeof index);
      if (is_outside(index)) {
        fail<IndexError>("{}[{}] is {}, out of range; count from 0, and stay below {}", what_, i,
                         +index, end);
      }
    }
  };
  const auto read_width = [&]<class Signed>(Signed zero) {
    if (range_.is_signed) return read(zero);
    read(std::make_unsigned_t<Signed>{});
  };
  if (range_.element_size == 1) read_width(std::int8_t{});
  if (range_.element_size == 2) read_width(std::int16_t{});
  if (range_.element_size == 4) read_width(std::int32_t{});
  if (range_.element_size == 8) read_width(std::int64_t{});
  return result;
}

std::shared_ptr<const IndexMap> IndexList::positions(std::int64_t extent) const {
  const auto list = checked<std::int64_t>(-extent, extent);
  return IndexMap::of(size(), extent, false,
                      [&](std::int64_t i) { return list[i] < 0 ? list[i] + extent : list[i]; });
}

template HostVector<std::int32_t> IndexList::checked(std::int64_t, std::int64_t) const;
template HostVector<std::int64_t> IndexList::checked(std::int64_t, std::int64_t) const;

}  // namespace spgrad::detail
