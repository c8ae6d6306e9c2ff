// The data of the graph examples: a graph whose nodes are to be classified.
#pragma once

#include <cstdint>
#include <filesystem>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

// Some of the nodes, and the class of each.
struct Split {
  spgrad::Tensor nodes;
  spgrad::Tensor labels;
};

// A whole graph, or consecutive nodes of one. The matrices then have only those nodes' rows, and
// the splits count from the first of them.
struct Graph {
  spgrad::CsrTensor adjacency;  // [nodes, nodes]; every stored value is 1
  spgrad::CsrTensor features;  // [nodes, features]; a row's magnitudes sum to 1, unless it is empty
  std::int64_t classes;
  Split train;
  Split test;
  std::int64_t first_node = 0;
};

// Consecutive rows of a matrix, in float32.
struct Rows {
  spgrad::CsrTensor held;
  std::int64_t first;
  std::int64_t count_of_all;
};

Rows load_all_rows(const std::filesystem::path& path);

// Reads adjacency.mtx, features.mtx, labels.txt (each node's class), and train.txt and test.txt
// (lists of nodes). Classes and nodes count from 0. A fault is an exception that names the file.
// The result has the nodes whose rows `load_rows` gives.
Graph load_graph(const std::filesystem::path& folder,
                 Rows (*load_rows)(const std::filesystem::path&) = load_all_rows);

// A small imitation of a citation graph, in four classes. The same on every platform.
Graph generate_graph();

// The nodes of a whole graph from `begin` up to `end`.
Graph part_of(const Graph& whole, std::int64_t begin, std::int64_t end);
