#pragma once

#include <weft/ir/expr.h>

// Functions of float32 and float64 that the language lacks, in terms of those that it has. They are within a few units
// in the last place, and treat NaN, infinities and signed zeros as C does.

namespace weft::importer {

/// exp(x) - 1 for x <= 1, without cancellation near 0.
Expr exp_minus_one(const Expr& x);

Expr expm1(const Expr& x);
Expr log1p(const Expr& x);

Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);

Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

/// Exact, and with the sign of `a`.
Expr fmod(const Expr& a, const Expr& b);

/// The magnitude of a number that is not negative, with the sign bit of `sign`.
Expr with_sign_of(const Expr& sign, const Expr& magnitude);

}  // namespace weft::importer
