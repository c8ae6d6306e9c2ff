#include "autograd/engine/read_log.hpp"

#include <algorithm>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

bool by_storage(const ReadLog::Entry& a, const ReadLog::Entry& b) {
  return a.storage.owner_before(b.storage);
}

}  // namespace

void ReadLog::note(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = impl_of(tensor).storage;
  const Entry entry{storage, storage->watch(), tensor.shape(), tensor.dtype()};
  for (const Open* open = innermost_; open != nullptr; open = open->outer_) {
    open->log_.entries_.push_back(entry);
    if (storage->device() != Device::cpu()) open->log_.is_all_on_cpu_ = false;
  }
}

void ReadLog::compact() {
  std::erase_if(entries_, [](const Entry& entry) { return entry.storage.expired(); });
  std::stable_sort(entries_.begin(), entries_.end(), by_storage);
  const auto repeats = [](const Entry& a, const Entry& b) { return !by_storage(a, b); };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), repeats), entries_.end());
  entries_.shrink_to_fit();
}

void ReadLog::check_same_versions(const ReadLog& later) const {
  for (const Entry& now : later.entries_) {
    const auto then = std::lower_bound(entries_.begin(), entries_.end(), now, by_storage);
    if (then == entries_.end() || by_storage(now, *then) || then->version == now.version) continue;
    fail<AutogradError>(
        "a tensor that the function of checkpoint captures ({} {}) was changed in place after it "
        "was read (version {}, now {}); clone it before changing it",
        now.dtype, now.shape, then->version, now.version);
  }
}

}  // namespace spgrad::detail
