#include "autograd/node.hpp"

#include <utility>

#include "src/error.hpp"
#include "src/format.hpp"

namespace spgrad::detail {
namespace {

// Deleting a node releases others, through its edges or its rule's captures. They queue here.
void destroy(Node* node) noexcept {
  thread_local constinit Node* queue = nullptr;
  thread_local constinit bool draining = false;
  node->next_to_destroy = std::exchange(queue, node);
  if (std::exchange(draining, true)) return;
  while (queue != nullptr) delete std::exchange(queue, queue->next_to_destroy);
  draining = false;
}

void check_version(const std::optional<Saved>& saved, const char* role, const std::string& op) {
  if (!saved) return;
  const std::uint64_t now = impl_of(saved->value).storage->version();
  if (now == saved->version) return;
  fail<AutogradError>(
      "{} of {} ({} {}) was changed in place after it was saved (version {}, now {}); clone it "
      "before changing it",
      role, op, saved->value.dtype(), saved->value.shape(), saved->version, now);
}

}  // namespace

std::shared_ptr<Node> Node::make() { return {new Node, destroy}; }

void Node::check_usable() const {
  if (spent) {
    fail<AutogradError>(
        "an earlier pass has spent the graph at {}; pass retain_graph to that one, or run the "
        "forward again",
        name);
  }
  for (const Input& input : inputs) check_version(input.saved, "an input", name);
  check_version(output, "the output", name);
}

void Node::spend() {
  spent = true;
  rule = nullptr;
  output.reset();
  for (Input& input : inputs) input.saved.reset();
}

std::mutex& leaf_mutex() {
  static std::mutex mutex;
  return mutex;
}

void check_unedited(const Tensor& tensor) {
  const TensorImpl& impl = impl_of(tensor);
  if (impl.node->is_leaf || impl.storage->version() == impl.recorded_version) return;
  fail<AutogradError>(
      "the result of {} ({} {}) was changed in place after it was recorded (version {}, now {}), "
      "so "
      "its gradient would be wrong; compute it again, use the out-of-place op, or detach it",
      impl.node->name, tensor.dtype(), tensor.shape(), impl.recorded_version,
      impl.storage->version());
}

}  // namespace spgrad::detail
