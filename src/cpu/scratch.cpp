#include "src/cpu/scratch.hpp"

#include <array>
#include <utility>

#include "src/cpu/kernels.hpp"
#include "src/host_memory.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::size_t max_kept_bytes = std::size_t{16} << 20;

// Set when the thread's pool is gone: a destructor that runs later may still call an op.
thread_local constinit bool pool_destroyed = false;

// Scratch nests, so the block at each depth serves the same purpose from call to call.
struct Pool {
  struct Block {
    void* data = nullptr;
    std::size_t bytes = 0;
  };

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (const Block& block : blocks) host_free(block.data);
    pool_destroyed = true;
  }

  std::array<Block, 8> blocks;
  std::size_t kept = 0;
};

thread_local Pool pool;

// A batch that repeats one item is staged once.
std::int64_t distinct_items(const Matrices& matrices) {
  return matrices.is_shared() ? 1 : matrices.batch;
}

View distinct_view(Matrices matrices) {
  matrices.batch = distinct_items(matrices);
  return as_view(matrices);
}

}  // namespace

Scratch::Scratch(std::int64_t count, std::size_t element_size) {
  if (count == 0) return;
  const std::size_t bytes = checked_bytes(count, element_size);
  if (bytes <= max_kept_bytes && !pool_destroyed && pool.kept > 0) {
    const Pool::Block block = std::exchange(pool.blocks[--pool.kept], {});
    if (block.bytes >= bytes) {
      data_ = block.data;
      bytes_ = block.bytes;
      return;
    }
    host_free(block.data);
  }
  data_ = host_allocate(bytes);
  bytes_ = bytes;
}

Scratch::~Scratch() {
  if (data_ == nullptr) return;
  if (bytes_ <= max_kept_bytes && !pool_destroyed && pool.kept < pool.blocks.size()) {
    pool.blocks[pool.kept++] = {data_, bytes_};
  } else {
    host_free(data_);
  }
}

Staged::Staged(const Matrices& like, DType dtype, bool needed)
    : original_(like),
      staged_(like),
      memory_(needed ? distinct_items(like) * like.rows * like.cols : 0, element_size(dtype)) {
  if (!needed) return;
  const std::int64_t batch_stride = like.is_shared() ? 0 : like.rows * like.cols;
  staged_ = {memory_.data(), dtype, like.batch, like.rows, like.cols, batch_stride, like.cols, 1};
}

const Matrices& Staged::load() const {
  if (memory_.data() != nullptr) copy(distinct_view(staged_), distinct_view(original_));
  return staged_;
}

void Staged::store() const {
  if (memory_.data() != nullptr) copy(distinct_view(original_), distinct_view(staged_));
}

}  // namespace spgrad::detail::cpu
