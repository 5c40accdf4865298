#pragma once

#include <weft/ir/definition.h>
#include <weft/ir/stmt.h>

#include <string>
#include <unordered_map>

namespace weft {

/// Writes expressions and statements as text. Different things with the same name get different labels.
class Printer {
 public:
  /// An `anonymous` printer numbers variables and storage instead of naming them, so that equal code prints the same.
  explicit Printer(bool anonymous = false) : anonymous_(anonymous) {}

  /// Large shared parts are written once: `let $1 = ... in ...`.
  std::string print(const Expr& expr);
  std::string print(const Stmt& stmt, int indent = 0);
  std::string print(const Definition& definition);

  const std::string& label(const void* identity, const std::string& name);

 private:
  std::string text(const Expr& expr, int context = 0);
  std::string list(const std::vector<Expr>& exprs);
  std::string operation(const Expr& expr, int context);
  std::string sum(const Expr& expr, int context);
  std::string inequality(const Expr& expr);
  std::string load(const Expr& expr);
  std::string reduction(const Combiner& combiner, const std::vector<Axis>& axes, const std::vector<Expr>& term,
                        const Expr& where);

  bool anonymous_;
  std::unordered_map<const void*, std::string> labels_;
  std::unordered_map<std::string, int> uses_;
  std::unordered_map<const Node*, std::string> shared_;
};

/// An expression for an error message: cut short if it is long.
std::string brief(const Expr& expr);

/// "[2, n]"
std::string describe(const Shape& shape);

}  // namespace weft
