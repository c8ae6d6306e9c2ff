#include "src/tensor/storage.hpp"

#include <functional>
#include <mutex>
#include <string_view>

#include "src/core/host_memory.hpp"

namespace spgrad::detail {

std::shared_ptr<const void> Storage::lend(const std::shared_ptr<Storage>& storage) {
  const std::lock_guard lock(storage->hash_mutex_);
  if (storage->kind_ == Kind::owned && storage->is_watched() && !storage->is_hashed()) {
    storage->hash_ = storage->hash_contents();
    storage->hashed_version_ = storage->version();
  }
  ++storage->loans_;
  return {storage.get(), [storage](const void* /*self*/) { --storage->loans_; }};
}

std::uint64_t Storage::hash_contents() const {
  HostVector<std::byte> host(device_ == Device::cpu() ? 0 : bytes_);
  if (!host.empty()) owner_->download(host.data(), data_, bytes_);
  const auto* contents = reinterpret_cast<const char*>(host.empty() ? data_ : host.data());
  return std::hash<std::string_view>()({contents, bytes_});
}

void Storage::compare_hash() {
  const std::lock_guard lock(hash_mutex_);
  if (hashed_version_ != version()) return;
  const bool is_last_look = loans_ == 0;
  if (hash_contents() != hash_) count_write();
  if (is_last_look) hashed_version_ = never;
}

}  // namespace spgrad::detail
