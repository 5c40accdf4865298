#pragma once

#include <weft/ir/bounds.h>

namespace weft {

// Canonical forms of index arithmetic. Each takes simplified operands, and a divisor is positive.

/// `sum / divisor`, with all that divides exactly or cannot carry taken out of the quotient.
Linear divide(const Linear& sum, int64_t divisor, const Facts& facts);

/// `sum % divisor`, likewise.
Linear modulo(const Linear& sum, int64_t divisor, const Facts& facts);

/// Joins quotients with their remainders: 7·(f / 7) + f % 7 is f.
Linear recombine(Linear sum, const Facts& facts);

/// `sum >= 0`, as a constant or as `0 <= sum` with coprime coefficients. The sum must be moderate.
Expr at_least_zero(const Linear& sum, const Facts& facts);

/// `sum == 0`, likewise.
Expr equals_zero(const Linear& sum, const Facts& facts);

}  // namespace weft
