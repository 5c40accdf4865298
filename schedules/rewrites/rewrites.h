#pragma once

#include <weft/schedules/graph.h>

#include <optional>
#include <string_view>

/// What `Stage::rewrite` can do to a formula. Each function only looks, and returns nothing if it does not apply.
namespace weft::rewrites {

struct AddedStage {
  std::string name;
  Formula formula;
};

struct Rewritten {
  Formula formula;
  std::vector<AddedStage> added = {};  ///< producers first. They are read with `read_added`
  bool is_inexact = false;
};

std::optional<Rewritten> hoist_factors(const Graph& graph, int id);
std::optional<Rewritten> skip_masked(const Graph& graph, int id);
std::optional<Rewritten> pad_operand(const Graph& graph, int id);
std::optional<Rewritten> write_out(const Graph& graph, int id);
std::optional<Rewritten> split_terms(const Graph& graph, int id);
std::optional<Rewritten> pack_nibbles(const Graph& graph, int id);

// These are for integer sums of products, which then take their terms from words.
std::optional<Rewritten> dot_pairs(const Graph& graph, int id);
std::optional<Rewritten> dot_u8s8(const Graph& graph, int id);
std::optional<Rewritten> dot_s8s8(const Graph& graph, int id);

// These two are for sums that are written out.
std::optional<Rewritten> group_rows(const Graph& graph, int id);
std::optional<Rewritten> fuse_products(const Graph& graph, int id);

/// An element of a stage that will be added, after this many others.
Expr read_added(const Graph& graph, DType type, std::vector<Expr> indices, size_t place = 0);

bool varies_with_terms(const Expr& expr, const Formula& formula);

/// Whether the expression can be evaluated whatever conditions stood around it.
bool is_safe_anywhere(const Graph& graph, const Expr& expr);

struct Factor {
  Expr value;
  bool divides = false;
};

/// A term as a product. What does not vary with the terms is not taken apart.
std::vector<Factor> factors_of(const Expr& term, const Formula& formula);

}  // namespace weft::rewrites
