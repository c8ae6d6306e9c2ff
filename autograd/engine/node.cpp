#include "autograd/engine/node.hpp"

#include <utility>

#include "autograd/engine/inference_copies.hpp"
#include "src/core/fail.hpp"
#include "src/core/format.hpp"
#include "src/tensor/raw.hpp"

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

Saved Saved::of(const Tensor& tensor) {
  Storage& storage = *impl_of(tensor).storage;
  if (storage.is_inference()) {
    if (InferenceCopies::are_allowed()) return {raw::copy(tensor, tensor.dtype()), 0};
    fail<AutogradError>(
        "backward needs an input ({} {}) that is an inference tensor, which has no version to "
        "check; clone it outside InferenceMode first",
        tensor.dtype(), tensor.shape());
  }
  // See Note [Unseen writes].
  if (!storage.can_be_watched()) return {raw::copy(tensor, tensor.dtype()), 0};
  return {tensor.detach(), storage.watch()};
}

Tensor Saved::restored(const std::shared_ptr<Node>& node) const {
  Tensor tensor = value.detach();
  if (node != nullptr) {
    TensorImpl& impl = impl_of(tensor);
    impl.node = node;
    impl.requires_grad = true;
    impl.recorded_version = version;
  }
  return tensor;
}

std::shared_ptr<Node> Node::make() {
  std::shared_ptr<Node> node(new Node, destroy);
  node->number = nodes_made.fetch_add(1, std::memory_order_relaxed);
  return node;
}

std::uint64_t Node::next_number() { return nodes_made.load(std::memory_order_relaxed); }

void Node::add_input(Input input) {
  if (Node* source = input.node.get()) {
    std::uint64_t first = source->first_user;
    while (number < first && !source->first_user.compare_exchange_weak(first, number)) {
    }
  }
  inputs.push_back(std::move(input));
}

void Node::add_input(const Tensor& input) {
  const bool needed = input.requires_grad();
  if (needed) check_unedited(input);
  add_input({needed ? impl_of(input).node : nullptr, input.shape(), options_of(input)});
}

void Node::attach(std::shared_ptr<Node> node, const Tensor& output) {
  TensorImpl& impl = impl_of(output);
  impl.node = std::move(node);
  impl.requires_grad = true;
  impl.recorded_version = impl.storage->watch();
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
  if (is_stand_in) return;
  spent = true;
  rule = nullptr;
  output.reset();
  for (Input& input : inputs) input.saved.reset();
}

Subgraph::Subgraph(const Tensor& output, std::uint64_t first)
    : Subgraph(std::vector{impl_of(output).node.get()}, first) {}

Subgraph::Subgraph(const std::vector<Node*>& roots, std::uint64_t first) {
  const auto is_op = [&](const Node& node) { return node.number >= first && !node.is_leaf; };
  std::unordered_set<const Node*> seen;
  for (Node* root : roots) {
    if (is_op(*root) && seen.insert(root).second) ops.push_back(root);
  }
  for (std::size_t done = 0; done < ops.size(); ++done) {
    for (const Node::Input& edge : ops[done]->inputs) {
      if (edge.node == nullptr || !seen.insert(edge.node.get()).second) continue;
      if (is_op(*edge.node)) {
        ops.push_back(edge.node.get());
      } else {
        sources.push_back({edge.node, edge.shape, edge.options});
      }
    }
  }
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
