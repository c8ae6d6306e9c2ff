#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <spgrad/autograd.hpp>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "autograd/engine/window.hpp"
#include "src/core/fork.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// A tensor kept for backward, outside the graph so that it can form no ownership cycle.
struct Saved {
  Tensor value;
  std::uint64_t version;
};

// Lent memory that is known to be as its version says, so that it isn't hashed for each node.
using Verified = std::unordered_set<std::shared_ptr<Storage>>;

// A recorded op, or the end of the graph at a leaf. Each has one output.
struct Node {
  struct Input {
    std::shared_ptr<Node> node;  // null if the input needs no gradient
    Shape shape;
    Options options;
    std::optional<Saved> saved{};
  };

  // Nodes are destroyed in a loop, however long the chain that one of them owns.
  static std::shared_ptr<Node> make();

  // `source` is null if the input needs no gradient.
  void add_input(std::shared_ptr<Node> source, const Tensor& input);
  // An AutogradError if the node is spent, or if something that it saved has been written to.
  void check_usable(Verified& verified) const;
  // Frees what only a backward pass needs. The edges stay, so that another pass finds it spent.
  void spend();

  std::string name;
  std::vector<Input> inputs;
  std::optional<Saved> output;
  std::function<void(Backward&)> rule;
  std::optional<Window> window;  // for a view: which of its input's elements it shows
  bool has_user_rule = false;
  bool spent = false;

  // Nodes are numbered as they are made. None that is older than a node's first user leads to it.
  std::uint64_t number = 0;
  std::atomic<std::uint64_t> first_user = UINT64_MAX;

  bool is_leaf = false;
  std::weak_ptr<TensorImpl> leaf;  // weak, as the leaf's gradient may own this graph

  Node* next_to_destroy = nullptr;
};

// While a rule runs, the nodes that it records are named after its op, not after the pass.
class RunningRule {
 public:
  explicit RunningRule(const Node& node) : previous_(std::exchange(current_, &node)) {}
  RunningRule(const RunningRule&) = delete;
  RunningRule& operator=(const RunningRule&) = delete;
  ~RunningRule() { current_ = previous_; }

  static const Node* node() { return current_; }

 private:
  static inline thread_local constinit const Node* current_ = nullptr;
  const Node* previous_;
};

// Guards every leaf's `grad`. It is held only to copy or swap handles, never across a kernel.
using LeafLock = GlobalLock<TensorImpl>;

// An AutogradError if the tensor is a recorded result that has since been written to.
void check_unedited(const Tensor& tensor);

}  // namespace spgrad::detail
