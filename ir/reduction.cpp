#include <weft/ir/definition.h>
#include <weft/ir/print.h>
#include <weft/ir/reduction.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

using Kind = Combiner::Kind;
using Tuple = Reducer::Tuple;

std::shared_ptr<const Combiner> make_combiner(Kind kind, const Reducer& reducer, const Tuple& term) {
  if (term.empty() || reducer.identity.size() != term.size() || !reducer.combine) {
    fail<DefinitionError>("reducer '{}' needs a combine function and an identity for each of the term's {} components",
                          reducer.name, term.size());
  }
  Combiner combiner{kind, reducer.name, {}, {}, {}, {}};
  for (size_t i = 0; i < term.size(); ++i) {
    const DType type = term[i].type();
    const Expr identity =
        simplify(coerce(reducer.identity[i], type, fmt::format("the identity of '{}'", reducer.name)));
    if (!is_constant(identity))
      fail<DefinitionError>("the identity of '{}' is not a constant: {}", reducer.name, brief(identity));
    combiner.identity.push_back(identity);
    combiner.left.push_back(make_variable(fmt::format("a{}", i), Variable::Role::operand, type));
    combiner.right.push_back(make_variable(fmt::format("b{}", i), Variable::Role::operand, type));
  }
  combiner.combined = reducer.combine(combiner.left, combiner.right);
  if (combiner.combined.size() != term.size()) {
    fail<DefinitionError>("reducer '{}' combines tuples of {} into {}", reducer.name, term.size(),
                          combiner.combined.size());
  }
  for (size_t i = 0; i < term.size(); ++i) {
    Expr& result = combiner.combined[i];
    result = coerce(result, term[i]->type, fmt::format("what '{}' combines", reducer.name));
    const auto is_operand = [&](const Expr& variable) {
      const auto same = [&](const Expr& operand) { return operand.same_as(variable); };
      return std::ranges::any_of(combiner.left, same) || std::ranges::any_of(combiner.right, same);
    };
    if (result->reads || !std::ranges::all_of(collect<Variable>(result), is_operand)) {
      fail<DefinitionError>("reducer '{}' may use only its two tuples and constants: {}", reducer.name, brief(result));
    }
  }
  return std::make_shared<const Combiner>(std::move(combiner));
}

Tuple reduce_as(Kind kind, const Reducer& reducer, const Tuple& term, const std::vector<Axis>& axes,
                const Expr& where) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::string& name = axes[i].name();
    if (as<Variable>(axes[i])->role != Variable::Role::reduction) {
      fail<DefinitionError>("{} cannot run over '{}', which does not come from reduce_axis()", reducer.name, name);
    }
    if (std::any_of(axes.begin(), axes.begin() + static_cast<ptrdiff_t>(i),
                    [&](const Axis& a) { return a.same_as(axes[i]); })) {
      fail<DefinitionError>("{} runs over axis '{}' twice", reducer.name, name);
    }
  }
  checked_shape(extents_of(axes), "a reduction");

  const auto reduction = std::make_shared<const Reduction>(Reduction{make_combiner(kind, reducer, term), axes});
  Tuple args;
  for (const Expr& component : term) args.push_back(cast(component.type(), component));
  args.push_back(coerce(where, boolean, "a reduction's 'where'"));
  Tuple results;
  for (size_t i = 0; i < term.size(); ++i) {
    results.push_back(make_node(Reduce{reduction, static_cast<int>(i)}, args, term[i]->type));
  }
  return results;
}

Expr fold_with(Kind kind, std::string name, Expr (*combine)(const Expr&, const Expr&), const Expr& identity,
               const Expr& term, const std::vector<Axis>& axes, const Expr& where) {
  const auto tuples = [&](const Tuple& a, const Tuple& b) { return Tuple{combine(a[0], b[0])}; };
  return reduce_as(kind, {std::move(name), {identity}, tuples}, {term}, axes, where)[0];
}

Extremum extremum(Kind kind, const Expr& term, const std::vector<Axis>& axes, const Expr& where, const Expr& index) {
  const bool greatest = kind == Kind::argmax;
  const auto combine = [&](const Tuple& a, const Tuple& b) {
    // As unsigned numbers, the identity's index of -1 loses every tie.
    const Expr earlier = cast(u64, b[1]) < cast(u64, a[1]);
    Expr wins = (greatest ? b[0] > a[0] : b[0] < a[0]) || (b[0] == a[0] && earlier);
    if (is_float(term.type()))
      wins = wins || (b[0] != b[0] && (a[0] == a[0] || earlier));  // NOLINT(misc-redundant-expression)
    return Tuple{select(wins, b[0], a[0]), select(wins, b[1], a[1])};
  };
  if (index.defined() && !is_integer(index.type())) {
    fail<DefinitionError>("the index of argmin or argmax must be an integer, but {} is {}", brief(index),
                          name_of(index->type));
  }
  const Expr position = index.defined() ? cast(i64, index) : flatten({axes.begin(), axes.end()}, extents_of(axes));
  const Reducer reducer{
      greatest ? "argmax" : "argmin", {greatest ? lowest(term.type()) : highest(term.type()), -1}, combine};
  const Tuple result = reduce_as(kind, reducer, {term, position}, axes, where);
  return {result[0], result[1]};
}

}  // namespace

Expr sum(const Expr& term, const std::vector<Axis>& axes, const Expr& where) {
  return fold_with(Kind::sum, "sum", operator+, 0, term, axes, where);
}

Expr product(const Expr& term, const std::vector<Axis>& axes, const Expr& where) {
  return fold_with(Kind::product, "product", operator*, 1, term, axes, where);
}

Expr minimum(const Expr& term, const std::vector<Axis>& axes, const Expr& where) {
  return fold_with(Kind::minimum, "minimum", min, highest(term.type()), term, axes, where);
}

Expr maximum(const Expr& term, const std::vector<Axis>& axes, const Expr& where) {
  return fold_with(Kind::maximum, "maximum", max, lowest(term.type()), term, axes, where);
}

Extremum argmin(const Expr& term, const std::vector<Axis>& axes, const Expr& where, const Expr& index) {
  return extremum(Kind::argmin, term, axes, where, index);
}

Extremum argmax(const Expr& term, const std::vector<Axis>& axes, const Expr& where, const Expr& index) {
  return extremum(Kind::argmax, term, axes, where, index);
}

std::vector<Expr> reduce(const Reducer& reducer, const std::vector<Expr>& term, const std::vector<Axis>& axes,
                         const Expr& where) {
  return reduce_as(Kind::custom, reducer, term, axes, where);
}

}  // namespace weft
