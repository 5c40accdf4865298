#include <weft/ir/simplify.h>
#include <weft/schedules/rewrites/rewrites.h>
#include <weft/schedules/rules/group.h>
#include <weft/schedules/rules/narrow_operands.h>
#include <weft/schedules/rules/ordered_stages.h>
#include <weft/schedules/rules/spelling.h>

#include <algorithm>

namespace weft::rules {
namespace {

using rewrites::Rewritten;

// Limits on what is tried.
/// Fewer terms than this are mostly in the tiles that a mask cuts through.
constexpr double least_masked_terms = 32;
/// Written out, a window of more terms takes longer to compile than its stage costs to store.
constexpr double most_written_terms = 25;

class Speller {
 public:
  Speller(Scope& scope, bool inexact) : scope_(&scope), inexact_(inexact) {}

  void respell(int id) {
    if (should_skip_masked(id)) id = scope_->stage(id).rewrite("skip_masked").id();
    if (scope_->is_contraction(id) && allows(rewrites::pad_operand(scope_->graph(), id)))
      scope_->stage(id).rewrite("pad_operand");
    inline_scaled_operands(id);
    if (allows(rewrites::hoist_factors(scope_->graph(), id))) id = scope_->stage(id).rewrite("hoist_factors").id();
    take_terms_in_words(*scope_, id);
    if (!(*scope_)[id].formula.combiner) return;
    keep_weights_narrow(*scope_, id);
    if (allows(rewrites::hoist_factors(scope_->graph(), id))) id = scope_->stage(id).rewrite("hoist_factors").id();
    if (inexact_) hoist_scales_of_groups(*scope_, id);
  }

  /// Only one of the reductions that a formula reads can stay in registers.
  void write_out_windows(int reader) {
    std::vector<int> windows = (*scope_)[reader].producers;
    std::erase_if(windows, [&](int id) { return !is_window(id); });
    for (const int id : windows.size() > 1 ? windows : std::vector<int>{}) scope_->stage(id).rewrite("write_out");
  }

  /// A sum over a window, next to another stencil: only written out do they slide together.
  bool is_link_of_stencils(int id) const {
    const auto is_sum = [&](int stage) {
      return is_window(stage) && (*scope_)[stage].formula.combiner->kind == Combiner::Kind::sum &&
             !scope_->is_contraction(stage) &&
             scope_->work_of(stage) > 2 * scope_->size_of((*scope_)[stage].producers.at(0));
    };
    const auto is_link = [&](int stage) { return is_stencil((*scope_)[stage]) || is_sum(stage); };
    // A scaling or a padding may lie between the two.
    const auto leads_to_link = [&](std::vector<int> StageState::* next) {
      return std::ranges::any_of((*scope_)[id].*next, [&](int stage) {
        const StageState& between = (*scope_)[stage];
        return is_link(stage) ||
               (between.is_computed() && !between.formula.combiner && std::ranges::any_of(between.*next, is_link));
      });
    };
    return is_sum(id) && (leads_to_link(&StageState::producers) || leads_to_link(&StageState::consumers));
  }

  bool is_reduction(int id) const {
    return scope_->is_open(id) && (*scope_)[id].formula.combiner && !scope_->is_bound(id) &&
           !has_own_loops((*scope_)[id].formula);
  }

 private:
  bool is_window(int id) const {
    return is_reduction(id) && !(*scope_)[id].producers.empty() && terms_of(id) <= most_written_terms &&
           rewrites::write_out(scope_->graph(), id);
  }

  bool allows(const std::optional<Rewritten>& rewritten) const {
    return rewritten && (inexact_ || !rewritten->is_inexact);
  }

  double terms_of(int id) const { return scope_->work_of(id) / scope_->size_of(id); }

  /// Padding is better left to the plans, which can also inline it.
  bool should_skip_masked(int id) const {
    const StageState& stage = (*scope_)[id];
    const Expr& term = stage.formula.values[0];
    const bool masks_product = is_op(term, Op::select) && is_op(term->args[1], Op::mul);
    const auto is_padded = [&](int producer) {
      return (*scope_)[producer].is_computed() && is_padding((*scope_)[producer]);
    };
    if (!masks_product && (terms_of(id) < least_masked_terms || std::ranges::any_of(stage.producers, is_padded)))
      return false;
    const auto padded = rewrites::pad_operand(scope_->graph(), id);
    return !padded && allows(rewrites::skip_masked(scope_->graph(), id));
  }

  /// An operand that only scales another by what is the same for all terms, as a softmax does by its total.
  void inline_scaled_operands(int id) {
    const DType type = (*scope_)[id].types[0];
    if (!inexact_ || (type != f32 && type != f64) || !scope_->is_contraction(id)) return;
    for (const int producer : std::vector((*scope_)[id].producers)) {
      const StageState& operand = (*scope_)[producer];
      const Formula& formula = (*scope_)[id].formula;
      if (!scope_->is_open(producer) || scope_->is_bound(producer) || operand.is_output || operand.formula.combiner ||
          operand.formula.scan || operand.consumers.size() > 1 || operand.types.size() > 1 ||
          scope_->size_of(producer) < scope_->size_of(id))
        continue;
      const std::vector<Expr> reads = reads_of((*scope_)[id], producer);
      const auto is_read = [&](const rewrites::Factor& factor) { return equal(factor.value, reads[0]); };
      if (reads.size() > 1 || std::ranges::none_of(rewrites::factors_of(formula.values[0], formula), is_read)) continue;
      ExprMap<Expr> indices;
      for (size_t axis = 0; axis < operand.shape.size(); ++axis)
        indices[operand.formula.axes[axis]] = reads[0]->args[axis];
      auto factors = rewrites::factors_of(simplify(operand.formula.values[0], {}, indices), formula);
      const size_t hoisted = std::erase_if(factors, [&](const rewrites::Factor& factor) {
        return !rewrites::varies_with_terms(factor.value, formula) &&
               rewrites::is_safe_anywhere(scope_->graph(), factor.value);
      });
      if (hoisted > 0 && factors.size() == 1 && !factors[0].divides && as<Access>(factors[0].value) != nullptr)
        scope_->stage(producer).compute_inline();
    }
  }

  Scope* scope_;
  bool inexact_;
};

}  // namespace

void normalize_spelling(Scope& scope, bool inexact) {
  Speller speller(scope, inexact);
  for (const int id : scope.open_stages()) {
    if (speller.is_reduction(id)) speller.respell(id);
  }
  for (const int id : scope.open_stages()) {
    if (!scope[id].formula.combiner) speller.write_out_windows(id);
  }
  for (const int id : scope.open_stages()) {
    if (speller.is_link_of_stencils(id)) scope.stage(id).rewrite("write_out");
  }
}

}  // namespace weft::rules
