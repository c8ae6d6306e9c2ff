#include "autograd/engine/node.hpp"

#include <utility>

#include "src/core/fail.hpp"
#include "src/core/format.hpp"

namespace spgrad::detail {
namespace {

constinit std::atomic<std::uint64_t> nodes_made = 0;

// Deleting a node releases others, through its edges or its rule's captures. They queue here.
void destroy(Node* node) noexcept {
  thread_local constinit Node* queue = nullptr;
  thread_local constinit bool draining = false;
  node->next_to_destroy = std::exchange(queue, node);
  if (std::exchange(draining, true)) return;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_destroy);
  draining = false;
}

void check_version(const std::optional<Saved>& saved, const char* role, const std::string& op,
                   Verified& verified) {
  if (!saved) return;
  const auto& storage = impl_of(saved->value).storage;
  const bool looks = storage->is_hashed() && verified.insert(storage).second;
  const std::uint64_t now = looks ? storage->current_version() : storage->version();
  if (now == saved->version) return;
  fail<AutogradError>(
      "{} of {} ({} {}) was changed in place after it was saved (version {}, now {}); clone it "
      "before changing it",
      role, op, saved->value.dtype(), saved->value.shape(), saved->version, now);
}

}  // namespace

std::shared_ptr<Node> Node::make() {
  std::shared_ptr<Node> node(new Node, destroy);
  node->number = nodes_made.fetch_add(1, std::memory_order_relaxed);
  return node;
}

void Node::add_input(std::shared_ptr<Node> source, const Tensor& input) {
  if (source != nullptr) {
    std::uint64_t first = source->first_user;
    while (number < first && !source->first_user.compare_exchange_weak(first, number)) {
    }
  }
  inputs.push_back({std::move(source), input.shape(), options_of(input)});
}

void Node::check_usable(Verified& verified) const {
  if (spent) {
    fail<AutogradError>(
        "an earlier pass has spent the graph at {}; pass retain_graph to that one, or run the "
        "forward again",
        name);
  }
  for (const Input& input : inputs) check_version(input.saved, "an input", name, verified);
  check_version(output, "the output", name, verified);
}

void Node::spend() {
  spent = true;
  rule = nullptr;
  output.reset();
  for (Input& input : inputs) input.saved.reset();
}

void check_unedited(const Tensor& tensor) {
  const TensorImpl& impl = impl_of(tensor);
  if (impl.node->is_leaf || impl.storage->current_version() == impl.recorded_version) return;
  fail<AutogradError>(
      "the result of {} ({} {}) was changed in place after it was recorded (version {}, now {}), "
      "so its gradient would be wrong; compute it again, use the out-of-place op, or detach it",
      impl.node->name, tensor.dtype(), tensor.shape(), impl.recorded_version,
      impl.storage->version());
}

}  // namespace spgrad::detail
